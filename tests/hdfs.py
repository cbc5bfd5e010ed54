"""A real HDFS for tests, with no authentication: servers that can be killed and restarted."""

import contextlib
import getpass
import os
import signal
import socket
import subprocess
import time
from xml.sax.saxutils import escape

import requests

from tests.hdfs_jars import fetch_jars

JAVA = ["java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"]
NAMENODE = "org.apache.hadoop.hdfs.server.namenode.NameNode"
DATANODE = "org.apache.hadoop.hdfs.server.datanode.DataNode"
LOGGING = """\
log4j.rootLogger=WARN,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.TTCCLayout
"""


class Hdfs:
    """A context manager that runs the servers in `folder`. Each file has two replicas."""

    def __init__(self, folder, datanodes=3, host="127.0.0.1"):
        self.folder, self.host, self.jars = folder, host, fetch_jars()
        self.datanodes = [f"datanode{number}" for number in range(datanodes)]
        self.processes = {}
        ports = iter(_free_ports(host, 2 + 3 * datanodes))
        rpc, self.http = f"{host}:{next(ports)}", f"{host}:{next(ports)}"
        self.url, self.web_url = f"hdfs://{rpc}", f"webhdfs://{getpass.getuser()}@{self.http}"
        self._configure("namenode", {"dfs.namenode.http-address": self.http})
        for name in self.datanodes:
            keys = ("dfs.datanode.address", "dfs.datanode.ipc.address", "dfs.datanode.http.address")
            self._configure(name, {key: f"{host}:{next(ports)}" for key in keys})

    def __enter__(self):
        subprocess.run([*self._command("namenode"), "-format"], check=True, capture_output=True)
        try:
            self.heal()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.kill(name)

    def kill(self, name):
        """End "namenode" or one of `datanodes` as a power cut would."""
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def restart_namenode(self, after=1.0):
        """Kill the NameNode, and start it `after` so many seconds. It is not ready yet when this returns."""
        self.kill("namenode")
        time.sleep(after)
        self._start("namenode")

    @contextlib.contextmanager
    def frozen(self, name):
        """A server that keeps its connections and answers none."""
        os.kill(self.processes[name].pid, signal.SIGSTOP)
        os.waitpid(self.processes[name].pid, os.WUNTRACED)  # its threads may answer until all have stopped
        try:
            yield
        finally:
            os.kill(self.processes[name].pid, signal.SIGCONT)

    def heal(self):
        """Start whatever is not running, and wait until all is ready."""
        for name in {"namenode", *self.datanodes} - set(self.processes):
            self._start(name)
        deadline = time.monotonic() + 120
        while not self._is_ready():
            if time.monotonic() > deadline or any(p.poll() is not None for p in self.processes.values()):
                raise RuntimeError(f"HDFS did not start: see the logs in {self.folder}")
            time.sleep(0.2)

    def set_quota(self, path, size):
        """Limit the bytes, replicas included, that a folder may hold."""
        admin = [*self._command("namenode")[:-1], "org.apache.hadoop.hdfs.tools.DFSAdmin"]
        subprocess.run([*admin, "-setSpaceQuota", str(size), path], check=True, capture_output=True)

    def _is_ready(self):
        query = {"qry": "Hadoop:service=NameNode,name=FSNamesystemState"}
        try:
            (state,) = requests.get(f"http://{self.http}/jmx", query, timeout=5).json()["beans"]
        except (requests.RequestException, ValueError):
            return False
        fresh = state["NumLiveDataNodes"] - state["NumStaleDataNodes"]
        return state["FSState"] == "Operational" and fresh == len(self.datanodes)

    def _command(self, name):
        home = self.folder / name
        main = NAMENODE if name == "namenode" else DATANODE
        return [*JAVA, f"-Djava.io.tmpdir={home}", "-cp", f"{home}{os.pathsep}{self.jars}/*", main]

    def _start(self, name):
        with (self.folder / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                self._command(name), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _configure(self, name, addresses):
        home = self.folder / name
        for application in ("hdfs", "datanode", "static"):  # the web server needs these, even empty
            (home / "webapps" / application).mkdir(parents=True)
        settings = addresses | {
            "fs.defaultFS": self.url,
            "hadoop.tmp.dir": home,
            "dfs.replication": min(2, len(self.datanodes)),
            "dfs.datanode.hostname": self.host,
            "dfs.namenode.datanode.registration.ip-hostname-check": "false",
            # Notice a dead DataNode, and leave safe mode, in seconds.
            "dfs.heartbeat.interval": 1,
            "dfs.namenode.stale.datanode.interval": 3000,
            "dfs.namenode.avoid.write.stale.datanode": "true",
            "dfs.namenode.avoid.read.stale.datanode": "true",
            "dfs.namenode.safemode.extension": 0,
        }
        properties = "".join(
            f"<property><name>{key}</name><value>{escape(str(value))}</value></property>\n"
            for key, value in settings.items()
        )
        for file in ("core-site.xml", "hdfs-site.xml"):
            (home / file).write_text(f"<configuration>\n{properties}</configuration>\n")
        (home / "log4j.properties").write_text(LOGGING)


def _free_ports(host, count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((host, 0))).getsockname()[1] for _ in range(count)]
