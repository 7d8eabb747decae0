"""A real S3 server, SeaweedFS, on loopback."""

import json
import os
import subprocess

import s3fs

from tests.ports import free_port
from tests.programs import program
from tests.waiting import until

KEY, SECRET = "test-key", "test-secret-that-no-file-may-hold"


class S3:
    def __init__(self, folder):
        self._folder = folder
        parts = ("master", "volume", "filer", "s3")
        self._ports = {f"{p}.port{kind}": free_port() for p in parts for kind in ("", ".grpc")}
        self.endpoint = f"http://127.0.0.1:{self._ports['s3.port']}"
        keys = [{"accessKey": KEY, "secretKey": SECRET}]
        user = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "users.json").write_text(json.dumps({"identities": [user]}))
        self.fs = s3fs.S3FileSystem(
            key=KEY, secret=SECRET, endpoint_url=self.endpoint, use_listings_cache=False
        )
        self.variables = {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def __enter__(self):
        flags = {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": self._folder,
            "s3": "true",
            "s3.config": self._folder / "users.json",
            "s3.port.iceberg": 0,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 64,
            "master.raftHashicorp": "true",
            "master.electionTimeout": "500ms",
            "volume.max": 32,
            **self._ports,
        }
        command = [program("weed"), "server", *(f"-{key}={value}" for key, value in flags.items())]
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                command, stdout=log, stderr=log, cwd=self._folder, env={"PATH": os.defpath}
            )
        until(self._has_bucket, ignoring=Exception)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def _has_bucket(self):
        self.fs.makedirs("bucket", exist_ok=True)
        self.fs.pipe_file("bucket/ready", b"ready")
        return self.fs.cat_file("bucket/ready")
