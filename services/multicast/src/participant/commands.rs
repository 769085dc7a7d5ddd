//! A participant's shell.

use std::sync::Arc;

use namering_common::address::parse_port;
use namering_shell::{Call, Command, Console, Report, Shell};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Mutex;

use super::Participant;

type Shared = Arc<Mutex<Participant>>;

/// However the shell ends, the participant disconnects and stays a member.
pub async fn run_shell(participant: Participant, console: &Console) -> std::io::Result<()> {
    let (prompt, mut terminate) = (format!("{}> ", participant.config.id), signal(SignalKind::terminate())?);
    let participant = Arc::new(Mutex::new(participant));
    tokio::select! {
        _ = Shell::new(console.clone(), commands(), participant.clone()).run(prompt) => {}
        _ = terminate.recv() => {}
    }
    // This fails only if it is offline already.
    let _ = participant.lock().await.disconnect().await;
    Ok(())
}

fn commands() -> Vec<Command<Shared>> {
    let online = |done: &str, port: u16| Report::new().line(format_args!("{done} on port {port}")).field("port", port);
    let register = async move |me: &mut Shared, call: &mut Call| {
        Ok(online("Registered", me.lock().await.register(call.args.required("PORT", parse_port)?).await?))
    };
    let reconnect = async move |me: &mut Shared, call: &mut Call| {
        Ok(online("Reconnected", me.lock().await.reconnect(call.args.required("PORT", parse_port)?).await?))
    };
    let send = async |me: &mut Shared, call: &mut Call| {
        let sequence = me.lock().await.send(call.args.bytes("MESSAGE")).await?;
        Ok(Report::new().line(format_args!("Sent message {sequence}")).field("sequence", sequence))
    };
    let disconnect = async |me: &mut Shared, _: &mut Call| {
        me.lock().await.disconnect().await.map(|()| Report::new().line("Disconnected"))
    };
    let deregister = async |me: &mut Shared, _: &mut Call| {
        me.lock().await.deregister().await.map(|()| Report::new().line("Deregistered"))
    };
    let commands = [
        Command::new("register PORT", "Join the group, and receive on PORT; 0 picks a free port", register),
        Command::new("msend MESSAGE...", "Send a message to every member", send),
        Command::new("disconnect", "Go offline, and stay a member", disconnect),
        Command::new("reconnect PORT", "Come back online, and get what was missed within the threshold", reconnect),
        Command::new("deregister", "Leave the group", deregister),
    ];
    let exit = Command::new("exit", "End the program", async |_, _| Ok(Report::new().last()));
    commands.into_iter().map(Command::writing).chain([exit]).collect()
}
