"""Tiny stand-ins for NVIDIA's downloads. A tree maps a path to bytes, or to a str for a link's target."""

import bz2
import gzip
import hashlib
import io
import json
import lzma
import sys
import tarfile
import zipfile

from nsysup.system.arch import SBSA
from nsysup.tools.cupti import BUNDLED_NAME
from nsysup.tools.nsys import HOST_FOLDER, TARGET_FOLDER

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

from nsysup.system.arch import X86_64

COMPRESS = {
    "gzip": lambda data: gzip.compress(data, 1, mtime=0),
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zstd": lambda data: zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1}),
    "none": bytes,
}


def elf(arch):
    return b"\x7fELF\x02\x01\x01".ljust(18, b"\0") + arch.elf_machine.to_bytes(2, "little") + bytes(44)


def fake_nsys(version):
    return f"""#!/bin/sh
case $1 in
--version) echo "NVIDIA Nsight Systems version {version}-255136380782v0" ;;
cupti) echo "${{NSYS_CUPTI_LIBRARY_PATH-bundled}}" ;;
sh) shift; exec /bin/sh -c "$@" ;;
*) printf '[%s]' "$@" ;;
esac
""".encode()


def nsys_tree(version, arch=X86_64, cuda="13.0", **extra):
    target, host = TARGET_FOLDER[arch], HOST_FOLDER[arch]
    return {
        f"{target}/nsys": fake_nsys(version) if arch is X86_64 else elf(arch),
        f"{target}/{BUNDLED_NAME[arch]}.{cuda}": elf(arch),
        f"{host}/QdstrmImporter": b"#!/bin/sh\n",
        f"{host}/nsys-ui": f"#!/bin/sh\necho gui {version}\n".encode(),
        f"{host}/libQt6Core.so.6": b"qt",
        "bin/nsys": f"../{target}/nsys",
        "EULA.txt": b"licence",
    } | extra


NCU_FOLDER = {X86_64: "linux-desktop-glibc_2_11_3-x64", SBSA: "linux-desktop-t210-a64"}


def fake_ncu(version):
    return f"""#!/bin/sh
[ "$1" = --version ] || {{ printf '[%s]' "$@"; exit; }}
echo 'NVIDIA (R) Nsight Compute Command Line Profiler'
echo 'Copyright (c) 2018-2025 NVIDIA Corporation'
echo 'Version {version.rpartition(".")[0]}.0 (build 36398880) (public-release)'
""".encode()


def ncu_tree(version, arch=X86_64, cuda="13.0"):
    """As in NVIDIA's package, which also holds an nsys and, for x86_64, an Arm ncu."""
    folder, printed = NCU_FOLDER[arch], f"{version.rpartition('.')[0]}.0"
    start_script = f'#!/bin/sh\nAPPDIR="$(dirname "$(readlink -f -- "$0")")"\n"$APPDIR/target/{folder}/ncu" "$@"\n'
    return {
        "ncu": start_script.encode(),
        "ncu-ui": b"#!/bin/sh\n",
        f"target/{NCU_FOLDER[SBSA]}/ncu": elf(SBSA),
        f"target/{folder}/ncu": fake_ncu(version) if arch is X86_64 else elf(arch),
        f"host/{folder}/ncu-ui": f"#!/bin/sh\necho ncu gui {version}\n".encode(),
        f"host/{folder}/libQt6Core.so.6": b"qt",
        f"host/{folder}/QdstrmImporter": b"#!/bin/sh\n",
        f"host/{TARGET_FOLDER[arch]}/nsys": fake_nsys(printed) if arch is X86_64 else elf(arch),
        f"host/{TARGET_FOLDER[arch]}/{BUNDLED_NAME[arch]}.{cuda}": elf(arch),
        "sections/Occupancy.section": b"rules",
        "LICENSE": b"licence",
    }


def ncu_redist(version, arch=X86_64, inner="."):
    top = f"nsight_compute-linux-{arch}-{version}-archive/{inner}"
    return COMPRESS["xz"](tar(under(top, ncu_tree(version, arch))))


def under(prefix, tree):
    return {f"{prefix}/{name}": content for name, content in tree.items()}


def write_tree(folder, tree):
    for name, content in tree.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.symlink_to(content)
        else:
            path.write_bytes(content)
            path.chmod(0o755 if content.startswith((b"#!", b"\x7fELF")) else 0o644)
    return folder


def tar(tree):
    """A dict as content gives a TarInfo's own fields."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in tree.items():
            member, body = tarfile.TarInfo(name), b""
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
            elif isinstance(content, dict):
                for key, value in content.items():
                    setattr(member, key, value)
            else:
                body = content
                member.size, member.mode = len(body), 0o700 if body.startswith((b"#!", b"\x7fELF")) else 0o600
            archive.addfile(member, io.BytesIO(body))
    return data.getvalue()


def makeself(tree, compression="gzip", *, old=False, script=""):
    payload = COMPRESS[compression](tar(tree))
    lines = [
        "#!/bin/sh",
        f"# This script was generated using Makeself {'2.1.5' if old else '2.4.5'}",
        f'MD5="{hashlib.md5(payload).hexdigest()}"',
        f'filesizes="{len(payload)}"',
        'offset=`head -n 7 "$0" | wc -c`' if old else 'skip="7"',
        script,
        "exit 1",
    ]
    return "".join(f"{line}\n" for line in lines).encode() + payload


def run_file(version, arch=X86_64, compression="gzip", *, old=False, cuda="13.0", **extra):
    return makeself(under("./pkg", nsys_tree(version, arch, cuda, **extra)), compression, old=old)


def deb(version, arch=X86_64, compression="xz", package="nsight-systems", **extra):
    short = version.rpartition(".")[0]
    control = f"Package: {package}-{short}\nVersion: {version}-1\nInstalled-Size: 10\n".encode()
    tree = under(f"./opt/nvidia/{package}/{short}", nsys_tree(version, arch, **extra))
    members = {
        "debian-binary": b"2.0\n",
        "control.tar.gz": COMPRESS["gzip"](tar({"./control": control})),
        "data.tar.xz": COMPRESS[compression](tar(tree)),
    }
    return b"!<arch>\n" + b"".join(
        f"{name:<48}{len(body):<10}`\n".encode() + body + b"\n" * (len(body) % 2) for name, body in members.items()
    )


def nsys_redist(version, *, old=False):
    top = f"nsight_systems-linux-x86_64-{version}-archive"
    tree = nsys_tree(version)
    if old:
        del tree["EULA.txt"]
        tree = under(f"nsight-systems/{version.rpartition('.')[0]}", tree) | {"LICENSE": b"licence"}
    tree |= {"bin/nsys": b"#!/bin/sh\necho '#VERSION_RSPLIT#'; exit 1\n", ".packages/nsight.deb": b"again"}
    return COMPRESS["xz"](tar(under(top, tree)))


def cupti_tree(version, arch=X86_64):
    soname = f"lib/libcupti.so.{version.partition('.')[0]}"
    return {"lib/libcupti.so.2025.3.1": elf(arch), soname: "libcupti.so.2025.3.1", "LICENSE": b"licence"}


def cupti_redist(version, arch=X86_64):
    return COMPRESS["xz"](tar(under(f"cuda_cupti-linux-{arch}-{version}-archive", cupti_tree(version, arch))))


def wheel(name, version, files):
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n".encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/License.txt": b"licence",
    }
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for path, content in files.items():
            member = zipfile.ZipInfo(path)
            member.external_attr = 0o100755 << 16
            archive.writestr(member, content)
        archive.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD")))
    return data.getvalue()


def conda_package(name, version, files, build="h0_0", **index):
    """The .conda format, as conda-build writes it."""
    index = {"name": name, "version": version, "build": build, "build_number": 0, "depends": []} | index
    info = {
        "info/index.json": json.dumps(index).encode(),
        "info/paths.json": b'{"paths": [], "paths_version": 1}',
        "info/licenses/LICENSE": b"licence",
    }
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(zipfile.ZipInfo("metadata.json"), '{"conda_pkg_format_version": 2}')
        for part, tree in (("pkg", files), ("info", info)):
            archive.writestr(zipfile.ZipInfo(f"{part}-{name}-{version}-{build}.tar.zst"), COMPRESS["zstd"](tar(tree)))
    return data.getvalue()


def cupti_wheel(version):
    return wheel("nvidia-cuda-cupti", version, {"nvidia/cu13/lib/libcupti.so.13": elf(X86_64)})
