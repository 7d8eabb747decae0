"""A Kubernetes node in a QEMU guest, since a kubelet rewrites its host's firewall and cgroups.

The guest's network is closed but for the way to the API server. That, the controllers and the
scheduler run outside it, on loopback, where they need no emulation.
"""

import json
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.clusters import images
from tests.ports import free_port
from tests.programs import output, program
from tests.waiting import until

_PACKAGES = "containerd runc containernetworking-plugins iptables iproute2 kmod procps tini udev"
_NODE, _API_SERVER = "10.0.2.15", "10.0.2.100"
_VOLUMES = 8
_KERNEL_FLAGS = (
    "root=/dev/vda init=/guest.sh console=ttyS0 net.ifnames=0 mitigations=off isolcpus=1-7"
)


@contextmanager
def node(folder, cluster, preloaded):
    """`cluster` is a Namespace. The guest has the `preloaded` images, and can pull none."""
    machine = images.derived(
        "localhost/node", images.debian(), images.installing(f"linux-image-cloud-amd64 {_PACKAGES}")
    )
    port, disk = free_port(), folder / "disk"
    with ExitStack() as cleanup:
        cleanup.callback(disk.unlink, missing_ok=True)
        root = Path(images.buildah("mount", container := images.buildah("from", machine)))
        cleanup.callback(images.buildah, "rm", container)
        _configure(root, folder, port)
        with tempfile.TemporaryDirectory(dir=images.STORE) as tree:
            output("cp", "-a", f"{root}/.", tree)
            _preload(Path(tree), preloaded)
            output(program("mkfs.ext4"), "-q", "-O", "^has_journal", "-d", tree, disk, "40G")
        (kernel,), (initrd,) = (root.glob(f"boot/{name}-*") for name in ("vmlinuz", "initrd.img"))
        server = _kubeconfig(folder)["clusters"][0]["cluster"]["server"].removeprefix("https://")
        forwards = (
            f"hostfwd=tcp:127.0.0.1:{port}-:{port},"
            f"guestfwd=tcp:{_API_SERVER}:6443-cmd:{program('socat')} - TCP:{server}"
        )
        # QEMU 7.2 hangs a kernel that patches its own code, unless one thread runs all cores. So
        # one core does the work, and seven idle ones make room for the pods' requests.
        command = [
            *(program("qemu-system-x86_64"), "-accel", "tcg,thread=single"),
            *("-cpu", "Westmere", "-smp", "8"),
            *("-m", "12G", "-nographic", "-no-reboot", "-kernel", kernel, "-initrd", initrd),
            *(
                "-append",
                _KERNEL_FLAGS,
            ),
            *("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"),
            *("-nic", f"user,model=virtio-net-pci,restrict=on,{forwards}"),
        ]
        log = cleanup.enter_context((folder / "guest.log").open("w"))
        guest = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        cleanup.enter_context(guest)
        cleanup.callback(guest.kill)
        cluster.apply(json.dumps({"apiVersion": "v1", "kind": "List", "items": _fixtures()}))
        ready = ["wait", "node/localhost", "--for=condition=Ready", "--timeout=10m"]
        until(lambda: cluster.kubectl(*ready), ignoring=AssertionError, seconds=600)
        yield


def _kubeconfig(folder):
    return json.loads((folder / "kubeconfig").read_text())


def _configure(root, folder, port):
    for name in ("kubelet", "kube-proxy", "coredns"):
        shutil.copy(program(name), root / "usr/local/bin")
    Path(shutil.copy(Path(__file__).with_name("guest.sh"), root)).chmod(0o755)
    for number in range(_VOLUMES):
        (root / f"volumes/{number}").mkdir(parents=True)
    kubeconfig = _kubeconfig(folder)
    kubeconfig["clusters"][0]["cluster"] = {
        "server": f"https://{_API_SERVER}:6443",
        "certificate-authority": "/etc/node/ca.crt",
        "tls-server-name": "kubernetes",
    }
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "port": port,
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDNS": [_NODE],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "runtimeRequestTimeout": "10m",
    }
    bridge = {
        "cniVersion": "0.4.0",
        "name": "pods",
        "type": "bridge",
        "isDefaultGateway": True,
        "ipMasq": True,
        "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"},
    }
    files = {
        "node/kubeconfig": json.dumps(kubeconfig),
        "node/ca.crt": (folder / "apiserver.crt").read_text(),
        "node/kubelet.json": json.dumps(kubelet),
        "node/Corefile": ". {\nkubernetes cluster.local {\nkubeconfig kubeconfig test\n}\n}\n",
        "node/containerd.toml": (
            'version = 2\n[plugins."io.containerd.grpc.v1.cri"]\n'
            'sandbox_image = "localhost/pause:1"\ncni.bin_dir = "/usr/lib/cni"\n'
        ),
        "cni/net.d/pods.conf": json.dumps(bridge),
        "hosts": "127.0.0.1 localhost\n",
        "resolv.conf": "",
    }
    for name, text in files.items():
        (path := root / "etc" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def _preload(root, names):
    """With the guest's own containerd, but out here, which is ten times as fast."""
    with tempfile.TemporaryDirectory() as folder:
        socket, archive, settings = (Path(folder, name) for name in ("socket", "image", "toml"))
        unwanted = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
        settings.write_text(f"version = 2\ndisabled_plugins = {unwanted}\n")
        places = [f"--root={root}/var/lib/containerd", f"--state={folder}", f"--address={socket}"]
        command = [root / "usr/bin/containerd", f"--config={settings}", *places]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as containerd:
            try:
                until(socket.exists)
                for name in names:
                    images.buildah("push", name, f"docker-archive:{archive}:{name}")
                    client = [root / "usr/bin/ctr", f"--address={socket}", "--namespace=k8s.io"]
                    output(*client, "images", "import", archive)
                    archive.unlink()
            finally:
                containerd.terminate()


def _fixtures():
    """What a cloud would provide: volumes, and a way from pods to the API server."""
    here = {"key": "kubernetes.io/hostname", "operator": "Exists"}
    volumes = [
        {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": f"volume-{number}"},
            "spec": {
                "capacity": {"storage": "100Gi"},
                "accessModes": ["ReadWriteOnce"],
                "local": {"path": f"/volumes/{number}"},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
            },
        }
        for number in range(_VOLUMES)
    ]
    labels = {"kubernetes.io/service-name": "kubernetes"}
    endpoints = {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": "forwarded", "namespace": "default", "labels": labels},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [_API_SERVER]}],
        "ports": [{"name": "https", "port": 6443}],
    }
    return [*volumes, endpoints]
