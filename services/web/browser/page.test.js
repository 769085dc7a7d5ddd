// The page in headless Chromium. NAMERING_BIN names the folder of the programs, and CHROMIUM the browser.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

/** @import { TestContext } from "node:test" */
/** @import { Page } from "playwright-core" */
/** @import { Ring, Server } from "../page/ring.js" */

const PATIENCE_MS = 90_000;
const ringctl = resolve(import.meta.dirname, "../../..", process.env.NAMERING_BIN ?? "target/debug", "ringctl");
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
});
after(() => browser.close());

/**
 * Runs `ringctl up`, and opens its page. The test fails if the page throws, or asks any other site.
 * @param {TestContext} context
 * @param {number} count
 */
async function open(context, count) {
  const shell = spawn(ringctl, ["--json", "up", String(count), "--port", "0", "--http-port", "0"]);
  const ended = once(shell, "exit");
  const end = () => (shell.kill(), ended);
  context.after(end);
  const replies = createInterface(shell.stdout)[Symbol.asyncIterator]();
  let [address, notes] = ["", ""];
  for await (const line of createInterface(shell.stderr)) {
    notes += line;
    address = line.match(/http:\S+/)?.[0] ?? "";
    if (address) break;
  }
  assert.ok(address, notes);

  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  /** @type {string[]} */
  const faults = [];
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => request.url().startsWith(address) || faults.push(request.url()));
  context.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(address);
  /** @param {string} command */
  async function run(command) {
    shell.stdin.write(`${command}\n`);
    const { value } = await replies.next();
    assert.ok(JSON.parse(value).ok, value);
  }
  return { page, run, end };
}

/** @type {(page: Page, selector: string, text: string) => Promise<void>} */
const sees = (page, selector, text) => page.locator(selector, { hasText: text }).first().waitFor();

/** @type {(page: Page, name: string) => Promise<void>} */
async function lookUp(page, name) {
  await page.getByLabel("Trace a name").fill(name);
  await page.keyboard.press("Enter");
  await page.locator("#path").waitFor();
}

/**
 * Has the page hear of a ring that would be too slow to start, or too quick to catch.
 * @type {(page: Page, ids: number[], transfer?: Ring["transfer"]) => Promise<unknown>}
 */
function pretend(page, ids, transfer = null) {
  /** @type {Server[]} */
  const servers = ids.map((id, index) => ({
    id,
    address: "127.0.0.1:1",
    up: true,
    evicted: false,
    phase: id === transfer?.taker ? "Entering" : "Serving",
    range: { after: ids.at(index - 1) ?? 0, last: id },
    range_text: "",
    names: 1234,
    leader: id,
    copies: [0, 1, 2].map((step) => ids[(index + step) % ids.length]),
  }));
  const json = { viewer: 0, healthy: false, servers, transfer };
  return page.route("**/api/ring", (route) => route.fulfill({ json }));
}

test("the page follows a ring as servers enter and fail", async (context) => {
  const { page, run, end } = await open(context, 3);
  await sees(page, "#centre", "14names on 3 servers");
  await sees(page, "#health", "Healthy");
  // On a busy machine another server may lead the arc for a moment.
  const giveUp = Date.now() + PATIENCE_MS;
  do await lookUp(page, "555");
  while ((await page.textContent("#path")) !== "0 → 341 → 682" && Date.now() < giveUp);
  assert.equal(await page.textContent("#path"), "0 → 341 → 682");
  assert.equal(await page.textContent("#value"), "Volga");
  assert.equal(await page.locator("#trace .hop").count(), 2);

  await run("start 200");
  await sees(page, "#events", "Server 200 entered and took [1, 200]");
  await run("stop 341");
  await sees(page, "#arcs .down .tag", "341");
  await sees(page, "tr[data-server='341']", "served by");

  await end();
  await sees(page, "#trouble", "this server does not answer");
});

test("names and values stay text", async (context) => {
  const { page, run } = await open(context, 1);
  const markup = "<b>bold</b>&amp;";
  await run(`insert ${markup} <img src=icon.svg>`);
  await lookUp(page, markup);
  assert.deepEqual(await page.locator("#answer samp").allTextContents(), [markup, "<img src=icon.svg>"]);
  assert.equal(await page.locator("#answer b, #answer img").count(), 0);
  await lookUp(page, "absent");
  await sees(page, "#value", "Key not found");
});

test("a hand-off shows how far it has come", async (context) => {
  const { page } = await open(context, 1);
  await pretend(page, [0, 400], { giver: 0, taker: 400, range: { after: 0, last: 400 }, positions_moved: 100 });
  await sees(page, "#centre", "100 of 400 positions");
  /** @param {string} selector */
  const drawn = (selector) => page.$eval(selector, (path) => /** @type {SVGPathElement} */ (path).getTotalLength());
  assert.equal(Math.round((await drawn(".to-move")) / (await drawn(".moved"))), 4);
});

test("the labels of 32 servers do not touch, however their IDs are spaced", async (context) => {
  const { page } = await open(context, 1);
  for (const spacing of [32, 1]) {
    await pretend(page, Array.from({ length: 32 }, (_, index) => index * spacing));
    await page.locator(`.server[data-server='${31 * spacing}']`).waitFor({ state: "attached" });
    const boxes = await page.$$eval(".tag text", (all) => all.map((label) => label.getBoundingClientRect().toJSON()));
    assert.equal(boxes.length, 32);
    boxes.forEach((one, index) => {
      const other = boxes[(index + 1) % boxes.length];
      const gaps = [other.left - one.right, one.left - other.right, other.top - one.bottom, one.top - other.bottom];
      assert.ok(Math.max(...gaps) > 0, `labels ${index} and the next, ${spacing} apart`);
    });
  }
});
