use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::Sender;

use super::*;

/// Starts an SMTP server that turns down its first `refusals` messages. Gives its URL, and all that
/// the client said for each message that it took.
fn smtp_server(mut refusals: u32) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("smtp://{}", listener.local_addr().unwrap());
    let (accepted, messages) = mpsc::channel();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            // A client may hang up at any point.
            let _ = converse(&client, &mut refusals, &accepted);
        }
    });
    (url, messages)
}

fn converse(mut client: &TcpStream, refusals: &mut u32, accepted: &Sender<String>) -> io::Result<()> {
    client.write_all(b"220 ready\r\n")?;
    let (mut heard, mut is_in_data) = (String::new(), false);
    for line in BufReader::new(client).lines() {
        let line = line?;
        heard.extend([&line, "\n"]);
        let reply = match (is_in_data, line.as_str()) {
            (true, ".") if *refusals > 0 => {
                *refusals -= 1;
                "451 busy\r\n"
            }
            (true, ".") => {
                accepted.send(heard.replace("=\n", "")).unwrap();
                "250 taken\r\n"
            }
            (true, _) => continue,
            (false, "DATA") => "354 go on\r\n",
            (false, "QUIT") => "221 bye\r\n",
            (false, _) => "250 fine\r\n",
        };
        is_in_data = line == "DATA";
        client.write_all(reply.as_bytes())?;
    }
    Ok(())
}

fn two_matches(kind: &str) -> Setup {
    let csv = "header\nB;2031-04-30 17:05:00;1\nB;2031-04-30 17:05:01;2\n";
    Setup::new("SELECT * WHERE B").file(kind, "a", csv)
}

#[test]
fn matches_reach_every_recipient() {
    let (url, messages) = smtp_server(0);
    let options = ["--smtp", &url, "--email", "ops@example.test", "--email", "log@example.test"];
    let outcome = two_matches("S:CSV").run(&options);
    assert_eq!((outcome.error, outcome.output.len()), (None, 2));
    let heard: String = messages.try_iter().collect();
    for wanted in ["RCPT TO:<ops@example.test>", "RCPT TO:<log@example.test>", "Subject: namering: "] {
        assert_contains(&heard, wanted);
    }
    outcome.output.iter().for_each(|line| assert_contains(&heard, line));
}

#[test]
fn a_refused_email_is_tried_again() {
    let (url, messages) = smtp_server(1);
    let setup = two_matches("S:APICSV");
    let run = setup.start(&["--smtp", &url, "--email", "ops@example.test", "--email-every", "0"]);
    assert_contains(&run.wait_for_log("will try again"), "busy");
    assert_contains(&messages.recv_timeout(PATIENCE).unwrap(), "Query 1 matched [0, 0]");
}

#[test]
fn an_email_that_is_never_sent_fails_the_run() {
    let (url, _messages) = smtp_server(u32::MAX);
    let outcome = two_matches("S:CSV").run(&["--smtp", &url, "--email", "ops@example.test"]);
    assert_contains(&outcome.error.unwrap(), "cannot email 2 matches");
}
