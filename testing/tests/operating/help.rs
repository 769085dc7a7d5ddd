//! What the programs say about themselves.

use namering_testing::Lab;

#[test]
fn the_multicast_programs_have_a_version_and_help_with_an_example() {
    let lab = Lab::default();
    for program in ["coordinator", "participant"] {
        assert_eq!(lab.run(program, &["--version"]).lines, [format!("{program} {}", env!("CARGO_PKG_VERSION"))]);
        let help = lab.run(program, &["--help"]).lines;
        let example = help.iter().skip_while(|line| !line.starts_with("Example")).nth(1);
        assert!(example.is_some_and(|line| line.starts_with(&format!("  {program} "))), "{help:#?}");
    }
}

#[test]
fn bash_completes_commands_and_their_options() {
    let lab = Lab::default();
    lab.write("completions", lab.run("ringctl", &["completions", "bash"]).lines.join("\n"));
    let script = r#"source completions
        COMP_WORDS=(ringctl loo); COMP_CWORD=1; _ringctl ringctl loo ringctl; echo "${COMPREPLY[@]}"
        COMP_WORDS=(ringctl up --ht); COMP_CWORD=2; _ringctl ringctl --ht up; echo "${COMPREPLY[@]}""#;
    let output = std::process::Command::new("bash").args(["-c", script]).current_dir(lab.path("")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "lookup\n--http-port\n", "{output:?}");
    lab.run("ringctl", &["completions", "ksh"]).assert_failed("zsh");
}
