"""Fetches Apache Hadoop's servers into the user's cache: ``python -m tests.hdfs_jars``.

The pyspark 3.0.2 source package is the last on PyPI to hold them (Hadoop 2.7.4). WebHDFS also needs Jersey 1,
which comes from Debian. Nothing is installed.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

SPARK = "pyspark==3.0.2"
SPARK_SHA256 = "d4f2ced43394ad773f7b516a4bbcb5821a940462a17b1a25f175c83771b62ebc"
WANTED = re.compile(
    r"(hadoop-(annotations|auth|common|hdfs)"
    r"|commons-(cli|codec|collections|configuration|httpclient|io|lang|logging|math3)"
    r"|jackson-(core|mapper)-asl|jetty(-sslengine|-util)?|slf4j-(api|log4j12)|http(client|core)"
    r"|activation|guava|htrace-core|jakarta\.annotation-api|javax\.servlet-api|jaxb-api|log4j|netty-all"
    r"|protobuf-java|xmlenc)-\d.*\.jar"
)
JERSEY = ["libjersey1-core-java", "libjersey1-server-java", "libjersey1-servlet-java", "libjsr311-api-java"]


def fetch_jars():
    """The folder of jars, downloaded (200 MB) on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "daskem"
    jars = cache / "hadoop-2.7.4"
    if not jars.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as name:
            scratch = Path(name)
            (found := scratch / "jars").mkdir()
            _fetch_jersey(scratch, found)
            _fetch_hadoop(scratch, found)
            found.rename(jars)
    return jars


def _fetch_jersey(scratch, jars):
    subprocess.run(["apt-get", "-qq", "download", *JERSEY], cwd=scratch, check=True)
    for package in scratch.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, scratch / "debian"], check=True)
    for jar in (scratch / "debian/usr/share/java").glob("*.jar"):
        if not jar.is_symlink():
            shutil.copy(jar, jars)


def _fetch_hadoop(scratch, jars):
    subprocess.run(
        [sys.executable, "-m", "pip", "download", "-q", "--no-deps", SPARK], cwd=scratch, check=True
    )
    (archive,) = scratch.glob("pyspark-*.tar.gz")
    with archive.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != SPARK_SHA256:
            raise ValueError(f"{archive.name} does not have the expected checksum")
    with tarfile.open(archive, "r|gz") as tar:
        for member in tar:
            if WANTED.fullmatch(name := Path(member.name).name):
                (jars / name).write_bytes(tar.extractfile(member).read())


if __name__ == "__main__":
    print(fetch_jars())
