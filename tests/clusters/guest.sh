#!/bin/sh
# The first process of the QEMU guest, which makes it a node. guest.py writes /etc/node.
export PATH=/usr/local/bin:/usr/sbin:/usr/bin
mount -o remount,rw /
mount --make-rshared /
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir -p /dev/shm && mount -t tmpfs shm /dev/shm
modprobe -a overlay br_netfilter veth nf_conntrack
sysctl -q net.ipv4.ip_forward=1
hostname localhost
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
ip route add default via 10.0.2.2

cd /etc/node || exit
containerd --config containerd.toml &
kube-proxy --kubeconfig kubeconfig --cluster-cidr 10.244.0.0/24 --conntrack-max-per-core 0 &
coredns -conf Corefile &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
exec tini -- kubelet --config kubelet.json --kubeconfig kubeconfig --node-ip 10.0.2.15
