#!/bin/sh
# The guest's first process: prepares the system, runs the tests, and powers off.
set -eu
export PATH=/bin

CGROUPS=/sys/fs/cgroup
NOBODY=65534

power_off() {
    echo o >/proc/sysrq-trigger
    sleep 60
}

# Makes a cgroup whose children have every controller that limits need.
make_parent() {
    mkdir -p "$1"
    echo "+cpu +memory +pids" >"$1/cgroup.subtree_control"
}

mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc
trap power_off EXIT
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 $CGROUPS
mount -t tmpfs tmpfs /tmp
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts
mount -t devpts devpts /dev/pts
ln -s /proc/self/fd /dev/fd
make_parent $CGROUPS

make_parent $CGROUPS/root
TOKI_GUEST_CGROUP=$CGROUPS/root /tests --color never as_root

make_parent $CGROUPS/delegated
mkdir $CGROUPS/delegated/tests
chown -R $NOBODY:$NOBODY $CGROUPS/delegated
(
    echo 0 >$CGROUPS/delegated/tests/cgroup.procs
    export TOKI_GUEST_CGROUP=$CGROUPS/delegated
    exec setpriv --reuid $NOBODY --regid $NOBODY --clear-groups /tests --color never --skip as_root
)
echo "guest: passed"
