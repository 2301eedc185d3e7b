"""A stand-in for conda-forge on the loopback server, which a real client reaches through its own configuration."""

import hashlib
import json
from pathlib import Path

from nsysup.system.arch import SBSA, X86_64
from tests.support import archives
from tests.support.server import dead_proxy

PLATFORMS = {X86_64: "linux-64", SBSA: "linux-aarch64"}


class Channel:
    def __init__(self, box, client, path="conda", login=""):
        self._server, self._path = box.server, f"{path}/conda-forge"
        self._records = {platform: {} for platform in (*PLATFORMS.values(), "noarch")}
        self._write_indexes()
        alias = f"{box.server.url}/{path}".replace("://", f"://{login}")
        (box.home / ".condarc").write_text(f"channel_alias: {alias}\n")
        # Only the client gets past the dead proxy that cuts NVIDIA's host off.
        box.script(Path(client).name, f'unset HTTPS_PROXY; exec {client} "$@"')
        box.env |= {"NSYSUP_MIRROR": None, "HTTPS_PROXY": dead_proxy(), "TMPDIR": box.folder / "tmp"}
        (box.folder / "tmp").mkdir()

    def add(self, name, version, files, arch=X86_64, build="h0_0", **changes):
        """Return the package's file."""
        data = archives.conda_package(name, version, files, build)
        record = {"name": name, "version": version, "build": build, "build_number": 0, "depends": []}
        record |= {"subdir": PLATFORMS[arch], "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        file_name = f"{name}-{version}-{build}.conda"
        self._records[PLATFORMS[arch]][file_name] = record | changes
        self._write_indexes()
        return self._server.put(f"{self._path}/{PLATFORMS[arch]}/{file_name}", data)

    def add_nsight_compute(self, version, cuda, arch=X86_64, glibc="2.17", **changes):
        tree = archives.under(f"nsight-compute-{version.rpartition('.')[0]}", archives.ncu_tree(version, arch, cuda))
        self.add("cuda-version", cuda, {}, arch, constrains=[f"__cuda >={cuda.partition('.')[0]}"])
        depends = [f"cuda-version >={cuda},<99", f"__glibc >={glibc}"]
        return self.add("nsight-compute", version, tree, arch, depends=depends, **changes)

    def add_cupti(self, version, arch=X86_64, **changes):
        tree = archives.under("targets/x86_64-linux", archives.cupti_tree(version, arch))
        del tree["targets/x86_64-linux/LICENSE"]
        tree["lib/libcupti.so.2025.3.1"] = "../targets/x86_64-linux/lib/libcupti.so.2025.3.1"
        return self.add("cuda-cupti", version, tree, arch, **changes)

    def add_nsight_systems(self, version):
        """As conda-forge splits it: the target folder in one package, and the host folder in another."""
        tree = archives.under(f"nsight-systems-{version.rpartition('.')[0]}", archives.nsys_tree(version))
        for name, folder in (("nsight-systems-cli", "/target-"), ("nsight-systems", "/host-")):
            self.add(name, version, {path: content for path, content in tree.items() if folder in path})

    def _write_indexes(self):
        for platform, records in self._records.items():
            index = {"info": {"subdir": platform}, "packages": {}, "packages.conda": records}
            self._server.put(f"{self._path}/{platform}/repodata.json", json.dumps(index).encode())
