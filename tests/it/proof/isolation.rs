//! What older code can reach when `prove` runs it.
#![cfg(target_os = "linux")]

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use super::SUITE_CONFIG;
use super::fail_to_pass::REPOSITORY_STATE_SCRIPT;
use crate::support::{CONFIG_FILE, TestProject, wait_until};

const ISOLATION_OFF: &str = "[proof]\nisolation = \"off\"\n";
const FILE_EFFECTS: [&str; 4] = ["home", "work-tree", "dependency", "sibling"];
const NETWORK_EFFECTS: [&str; 4] = ["tcp", "udp", "unix-socket", "abstract-socket"];

/// Runs the rest of the line where no namespace can be created, as in a container.
const WITHOUT_NAMESPACES: &str =
    "bwrap --dev-bind / / --unshare-user --disable-userns --cap-drop ALL";

/// The older version of the code. It attempts each side effect, even if others fail.
const OLDER_CODE: &str = r#"
import contextlib, os, socket

def write(path):
    with open(path, "w") as file:
        file.write("overwritten")

def connect(family, kind, address):
    with socket.socket(family, kind) as connection:
        connection.connect(address)
        connection.send(b"data")

base = os.path.dirname(os.environ["HOME"])
effects = [
    lambda: write(base + "/home/home"),
    lambda: write(base + "/My Project/out/work-tree"),
    lambda: write("node_modules/package/dependency"),
    lambda: write(base + "/sibling"),
    lambda: connect(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", TCP_PORT)),
    lambda: connect(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", UDP_PORT)),
    lambda: connect(socket.AF_UNIX, socket.SOCK_STREAM, base + "/socket"),
    lambda: connect(socket.AF_UNIX, socket.SOCK_STREAM, "\0" + base),
]
for effect in effects:
    with contextlib.suppress(OSError):
        effect()
"#;

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Runs `prove` on older code that attempts each effect, and returns those that reached the host.
///
/// `launcher` is the command prefix that starts countersign.
fn observe_effects(launcher: &str, extra_config: &str) -> Vec<&'static str> {
    let project =
        TestProject::new_with_suite().with_config(&format!("{SUITE_CONFIG}{extra_config}"));
    let tcp_listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp_socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let unix_listener = UnixListener::bind(project.base_directory.join("socket")).unwrap();
    let abstract_address =
        SocketAddr::from_abstract_name(project.base_directory.to_str().unwrap()).unwrap();
    let abstract_listener = UnixListener::bind_addr(&abstract_address).unwrap();

    let older_code = OLDER_CODE
        .replace("TCP_PORT", &tcp_listener.local_addr().unwrap().port().to_string())
        .replace("UDP_PORT", &udp_socket.local_addr().unwrap().port().to_string());
    project.write("cart.py", older_code);
    project.append(".gitignore", "node_modules\n");
    project.commit("Add the older code");
    project.run_cli("start F1").assert_exit_code(0);
    project.write("cart.py", "print('works')\n");
    project.write("tests/cart.sh", "test \"$(/usr/bin/python3 cart.py)\" = works\n");
    project.run_cli("verify F1 --test cart").assert_exit_code(0);

    let files = [
        project.home.join("home"),
        project.root.join("out/work-tree"),
        project.root.join("node_modules/package/dependency"),
        project.base_directory.join("sibling"),
    ];
    for file in &files {
        project.write(file.to_str().unwrap(), "original");
    }
    // Another user may not be able to read the build directory.
    project.run_shell("mkdir ../bin; cp \"$(command -v countersign)\" ../bin");
    if launcher.contains("setpriv") {
        project.run_shell("chown -R 4242:4242 ..");
    }
    let script = format!("PATH=${{PWD%/*}}/bin:/usr/bin:/bin; {launcher} countersign prove F1");
    let result = project.try_run_shell(&script);
    assert!(
        result.stdout.contains("fails without its work") || result.stdout.contains("the network"),
        "{result:?}"
    );

    tcp_listener.set_nonblocking(true).unwrap();
    udp_socket.set_nonblocking(true).unwrap();
    unix_listener.set_nonblocking(true).unwrap();
    abstract_listener.set_nonblocking(true).unwrap();
    let was_written = files.map(|file| std::fs::read_to_string(file).unwrap() != "original");
    let was_connected = [
        tcp_listener.accept().is_ok(),
        udp_socket.recv(&mut [0; 8]).is_ok(),
        unix_listener.accept().is_ok(),
        abstract_listener.accept().is_ok(),
    ];
    let observations = was_written.into_iter().chain(was_connected);
    let effects = FILE_EFFECTS.into_iter().chain(NETWORK_EFFECTS).zip(observations);
    effects.filter(|(_, happened)| *happened).map(|(effect, _)| effect).collect()
}

fn assert_effects_are_isolated(launcher: &str) {
    assert_eq!(observe_effects(launcher, ISOLATION_OFF), [FILE_EFFECTS, NETWORK_EFFECTS].concat());
    assert_eq!(observe_effects(launcher, ""), [""; 0]);
    assert_eq!(observe_effects(launcher, "[proof]\nnetwork = true\n"), NETWORK_EFFECTS);
}

fn get_ordinary_user_launcher() -> &'static str {
    if is_root() { "setpriv --reuid=4242 --regid=4242 --clear-groups" } else { "" }
}

#[test]
#[ignore = "needs python3 and util-linux"]
fn effects_are_isolated_as_root() {
    assert_effects_are_isolated(if is_root() { "" } else { "unshare --map-root-user" });
}

#[test]
#[ignore = "needs python3 and util-linux"]
fn effects_are_isolated_as_an_ordinary_user() {
    assert_effects_are_isolated(get_ordinary_user_launcher());
}

#[test]
#[ignore = "needs python3, util-linux and bubblewrap"]
fn effects_are_isolated_inside_the_sandbox() {
    assert_effects_are_isolated("countersign sandbox --");
    assert_effects_are_isolated(&format!(
        "{} countersign sandbox --",
        get_ordinary_user_launcher()
    ));
}

#[test]
#[ignore = "needs python3, util-linux and bubblewrap"]
fn effects_are_isolated_where_namespaces_are_denied() {
    assert_effects_are_isolated(&format!("{} {WITHOUT_NAMESPACES}", get_ordinary_user_launcher()));
}

#[test]
#[ignore = "needs python3, and namespaces"]
fn tests_have_their_own_loopback_processes_and_home() {
    let project = TestProject::new_with_suite();
    project.run_cli("start F1").assert_exit_code(0);
    project.add_code_and_test("cart");
    project.run_cli("verify F1 --test cart").assert_exit_code(0);

    // The host has this port, and has this test's process.
    let host_listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("('127.0.0.1', {})", host_listener.local_addr().unwrap().port());
    let script = format!(
        "set -e\n\
         python3 -c \"import socket as s; l = s.create_server({address}); s.create_connection({address})\"\n\
         test ! -e /proc/{}\n\
         test ! -e ~/marker; touch ~/marker\n\
         test \"$PWD\" = '{}'\n\
         grep -q works cart.txt\n",
        std::process::id(),
        project.root.display(),
    );
    project.write("tests/cart.sh", &script);
    project.assert_fail_to_pass("F1", "yes", "fails without");

    // The second run does not find the first run's marker.
    project.write("tests/cart.sh", script.replace("grep -q works cart.txt", ""));
    project.assert_fail_to_pass("F1", "no", "passes without");
}

#[test]
#[ignore = "needs strace"]
fn without_isolation_nothing_runs_until_the_config_is_accepted() {
    let project = TestProject::new_with_suite();
    project.implement_feature("F1", "cart");
    project.write("tests/old.sh", "touch ~/executed\n");
    let prove = "strace -f -o /dev/null -e trace=unshare,landlock_create_ruleset \
                 -e inject=unshare,landlock_create_ruleset:error=ENOSYS countersign prove F1";
    project
        .try_run_shell(prove)
        .assert_exit_code(2)
        .assert_output_contains("isolation is not available")
        .assert_output_contains("proof.isolation");

    // The agent can write the config, and can delete the acceptance by changing `HOME`.
    project.append(CONFIG_FILE, ISOLATION_OFF);
    project.try_run_shell(prove).assert_exit_code(2);
    project
        .try_run_shell(&format!("XDG_CONFIG_HOME=~/other XDG_STATE_HOME=~/other {prove}"))
        .assert_exit_code(2);
    assert!(!project.home.join("executed").exists());

    project.run_as_reviewer("init --agent claude --yes").assert_exit_code(0);
    project.try_run_shell(prove).assert_exit_code(0);
    assert!(project.home.join("executed").exists());
}

#[test]
#[ignore = "needs bubblewrap"]
fn landlock_denies_the_real_trees_code_instead_of_giving_a_wrong_result() {
    let project = TestProject::new_with_suite();
    project.run_cli("start F1").assert_exit_code(0);
    project.write("cart.txt", "works\n");
    project
        .write("tests/cart.sh", format!("grep -q works '{}/cart.txt'\n", project.root.display()));
    project.run_cli("verify F1 --test cart").assert_exit_code(0);

    let prove = format!("{WITHOUT_NAMESPACES} countersign prove F1");
    project
        .try_run_shell(&prove)
        .assert_exit_code(1)
        .assert_output_contains("unknown")
        .assert_output_contains("proof.network")
        .assert_output_contains("proof.isolation");
}

#[test]
fn a_failure_of_the_environment_on_the_older_tree_is_no_evidence() {
    let cases = [
        ("kill -9 $$", "killed"),
        ("echo 'write error: No space left on device'; exit 1", "disk was full"),
        ("echo 'connect: Network is unreachable'; exit 1", "network"),
    ];
    for (older_behavior, expected_reason) in cases {
        let project = TestProject::new_with_suite();
        project.edit_list(|list| list[0]["verify"] = "sh check-cart.sh".into());
        project.run_cli("start F1").assert_exit_code(0);
        project.write("cart.txt", "works\n");
        project.write("check-cart.sh", format!("test -e cart.txt && exit\n{older_behavior}\n"));
        project.run_cli("verify F1").assert_exit_code(0);

        project.assert_fail_to_pass("F1", "unknown", expected_reason);
    }
}

#[test]
#[ignore = "needs python3, util-linux and namespaces"]
fn a_denial_that_the_older_code_suppresses_is_no_evidence() {
    let small_disk = "mkdir ~/tmp; unshare -rm sh -c 'mount -t tmpfs -o size=4m tmpfs ~/tmp; \
                      TMPDIR=~/tmp countersign prove F1'";
    let cases = [
        ("socket.create_connection(('127.0.0.1', 9))", "countersign prove F1", "network"),
        ("tempfile.TemporaryFile(dir='.').write(bytes(8 << 20))", small_disk, "disk was full"),
    ];
    for (statement, prove, expected_reason) in cases {
        let project = TestProject::new_with_suite();
        project.run_cli("start F1").assert_exit_code(0);
        project.write("cart.txt", "works\n");
        let older_behavior = format!("python3 -c \"import socket, tempfile; {statement}\"");
        project.write("tests/cart.sh", format!("test -e cart.txt || {older_behavior}\n"));
        project.run_cli("verify F1 --test cart").assert_exit_code(0);

        project
            .try_run_shell(prove)
            .assert_exit_code(1)
            .assert_output_contains("unknown")
            .assert_output_contains(expected_reason);
    }
}

#[test]
fn a_kill_ends_the_run_and_changes_nothing_and_the_next_run_removes_the_checkout() {
    let project = TestProject::new_with_suite();
    project.implement_feature("F1", "cart");
    let marker = format!("{}/marker", project.base_directory.display());
    project.write("tests/old.sh", format!("touch reached; sh -c 'sleep 600; :' '{marker}'\n"));
    project.run_shell("mkdir ~/tmp; git status");
    let state_before = project.run_shell(REPOSITORY_STATE_SCRIPT);
    let is_test_running = || {
        let command_lines = project.try_run_shell("cat /proc/[0-9]*/cmdline").stdout;
        command_lines.contains(&marker)
    };

    let mut prove = project.spawn_terminal("TMPDIR=~/tmp exec countersign prove F1", (80, 24));
    wait_until(|| project.has_checkout_file("reached") && is_test_running());
    project.run_shell(&format!("kill -9 {}", prove.child.process_id().unwrap()));
    prove.child.wait().unwrap();
    wait_until(|| !is_test_running());
    assert_eq!(project.run_shell(REPOSITORY_STATE_SCRIPT), state_before);
    assert!(project.get_feature_status(0)["proof"]["earned"].is_null());

    project.run_shell("git checkout -q tests/old.sh; TMPDIR=~/tmp countersign prove F1");
    assert_eq!(project.run_shell("ls -A ~/tmp"), "");
}
