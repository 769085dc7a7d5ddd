//! A server's shell on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::sync::Arc;

use namering_testing::{Lab, wait_for, wait_until};
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, tcgetattr};
use parking_lot::Mutex;

struct Terminal {
    child: Child,
    keyboard: File,
    /// The program's end, which keeps its modes while it is open.
    device: File,
    unread: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    fn start(lab: &Lab, program: &str, arguments: &[&str]) -> Terminal {
        let pty = openpty(&Winsize { ws_row: 24, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        let (keyboard, device) = (File::from(pty.master), File::from(pty.slave));
        let end = || device.try_clone().unwrap();
        let mut command = lab.command(program, arguments);
        let child = command.env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        let (mut screen, unread) = (keyboard.try_clone().unwrap(), Arc::new(Mutex::new(Vec::new())));
        let shown = unread.clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut buffer) {
                shown.lock().extend(&buffer[..length]);
            }
        });
        Terminal { child, keyboard, device, unread }
    }

    fn is_at_prompt(&self) -> bool {
        !tcgetattr(&self.device).unwrap().local_flags.contains(LocalFlags::ICANON)
    }

    #[track_caller]
    fn answers(&mut self, keys: &str, wanted: &str) {
        wait_until("the prompt", || self.is_at_prompt());
        self.unread.lock().clear();
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        wait_until(wanted, || String::from_utf8_lossy(&self.unread.lock()).contains(wanted));
    }

    fn status(&mut self) -> Option<i32> {
        wait_for("the program to end", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn a_person_edits_completes_and_closes_the_ring_down() {
    let lab = Lab::default();
    let mut bootstrap = Terminal::start(&lab, "bnserver", &["--port", &lab.port(0).to_string()]);
    bootstrap.answers("incr\tn\r", "Value: 1");
    bootstrap.answers("\x1b[A\r", "Value: 2");
    bootstrap.answers("delete n\x03", "\n");
    bootstrap.answers("\x1b[200~increment n\nincrement n 10\x1b[201~\r", "Value: 13");
    let mut server = Terminal::start(&lab, "nameserver", &["--id", "9", "--port", "0", "--join", &lab.address(0)]);
    server.answers("enter\r", "Range: [1, 9]");
    wait_until("the prompt", || server.is_at_prompt());
    bootstrap.answers("\x04", "Close it down? [y/N]");
    bootstrap.answers("y\r", "closed down");
    assert_eq!([bootstrap.status(), server.status()], [Some(0); 2]);
    assert!(!server.is_at_prompt(), "the terminal is left in raw mode");
}
