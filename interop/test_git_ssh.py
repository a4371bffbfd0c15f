"""git over SSH, against an sshd on loopback that has its own keys and config."""

import fcntl
import os
import pty
import pwd
import select
import socket
import subprocess
import tempfile
import termios
from contextlib import closing
from pathlib import Path

import pytest

NOBODY = 65534


def write_script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


class SshRemote:
    """A repository with one file, and the files of the server and the client, in `directory`."""

    def __init__(self, directory):
        self.directory = directory
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        user = "git" if os.geteuid() == 0 else pwd.getpwuid(os.geteuid()).pw_name
        self.url = f"ssh://{user}@127.0.0.1:{self.port}{directory}/repo"
        for name, passphrase in [("host", ""), ("plain", ""), ("locked", "passphrase")]:
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", directory / name], check=True)
        public_keys = {path.stem: path.read_text() for path in directory.glob("*.pub")}
        (directory / "authorized_keys").write_text(public_keys["plain"] + public_keys["locked"])
        (directory / "known_hosts").write_text(f"[127.0.0.1]:{self.port} {public_keys['host']}")
        (directory / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {directory}/host\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {directory}/authorized_keys\nAuthenticationMethods publickey\nPermitUserRC no\n"
        )
        script = "git init -q repo; cd repo; echo text > a.md; git add -A; "
        script += "git -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false commit -qm add"
        subprocess.run(["sh", "-ec", script], cwd=directory, check=True)

    def write_client(self, path, key="plain", known_hosts="known_hosts"):
        """Writes an `ssh` that reads none of the user's files, which the real one finds without `HOME`."""
        options = [
            f"IdentityFile={self.directory}/{key}",
            f"UserKnownHostsFile={self.directory}/{known_hosts}",
            "GlobalKnownHostsFile=none",
            "IdentityAgent=none",
        ]
        write_script(path, f'PATH={os.defpath} exec ssh -F none -o {" -o ".join(options)} "$@"')

    def is_listening(self):
        with closing(socket.socket()) as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture(scope="module")
def remote(find_program, wait_until):
    command = [find_program("sshd"), "-D", "-e", "-f", "sshd_config"]
    # Only the owner can enter pytest's own temporary directory.
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        remote = SshRemote(directory)
        account = {}
        if os.geteuid() == 0:
            # As root, sshd needs a system account and directory. nss_wrapper gives an unprivileged user a shell.
            (directory / "passwd").write_text(f"git:x:{NOBODY}:{NOBODY}::{directory}:/bin/sh\n")
            (directory / "group").write_text(f"git:x:{NOBODY}:\n")
            subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", directory], check=True)
            variables = {f"NSS_WRAPPER_{name.upper()}": directory / name for name in ("passwd", "group")}
            environment = {"LD_PRELOAD": "libnss_wrapper.so", **variables}
            account = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "env": environment}
        # Since version 9.8, sshd drops the connections of a client that has repeatedly failed to authenticate.
        no_penalties = ["-o", "PerSourcePenalties=no"]
        if subprocess.run([*command, "-t", *no_penalties], cwd=directory, check=False, **account).returncode == 0:
            command += no_penalties
        server = subprocess.Popen(command, cwd=directory, **account)
        try:
            wait_until(lambda: server.poll() is not None or remote.is_listening())
            assert server.poll() is None
            yield remote
        finally:
            server.kill()
            server.wait()


@pytest.fixture(params=["default", "GIT_SSH_COMMAND", "GIT_SSH", "core.sshCommand"])
def client_path(request, remote, tmp_path, monkeypatch):
    """Returns the path of the program that git must run as ssh."""
    for name in ("GIT_SSH_COMMAND", "GIT_SSH", "GIT_CONFIG_GLOBAL", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "default"), prepend=os.pathsep)
    write_script(tmp_path / "default/ssh", "exit 1")
    Path("truesync.toml").write_text(f"sources.repo = {{ from = 'git+{remote.url}', timeout = '30s' }}")
    path = tmp_path / request.param / "ssh"
    if request.param == "core.sshCommand":
        Path(".gitconfig").write_text(f"[core]\nsshCommand = {path}\n")
    elif request.param != "default":
        monkeypatch.setenv(request.param, str(path))
    return path


def test_a_repository_is_synced(remote, client_path, run_truesync):
    remote.write_client(client_path)
    assert run_truesync("sync")[0]["added"] == 1
    assert run_truesync("sync")[0]["unchanged"] == 1


@pytest.mark.parametrize(
    ("client", "message"),
    [({"known_hosts": "missing"}, "Host key verification failed"), ({"key": "locked"}, "Permission denied")],
    ids=["unknown host", "passphrase"],
)
def test_nothing_prompts_on_a_terminal(remote, client_path, binary_path, tmp_path, monkeypatch, client, message):
    remote.write_client(client_path, **client)
    write_script(tmp_path / "askpass", f"touch {tmp_path}/prompted; exit 1")
    monkeypatch.setenv("SSH_ASKPASS", str(tmp_path / "askpass"))
    monkeypatch.setenv("DISPLAY", "unused")
    controller, terminal = pty.openpty()
    with open(controller, "rb"), open(terminal, "rb"):
        result = subprocess.run(
            [binary_path, "sync"],
            stdin=terminal,
            capture_output=True,
            text=True,
            check=False,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        assert result.returncode == 1 and message in result.stderr, result.stderr
        assert not select.select([controller], [], [], 0)[0], "something was written to the terminal"
    assert not Path("prompted").exists()
