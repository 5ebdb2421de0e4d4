#!/usr/bin/env bash
# Runs a shell command as root in an emulated Linux that sees this machine's files, read-only.
# It has no network, and /run is its scratch space. VM_MIB sets its memory.
set -euo pipefail
kernel=${VM_KERNEL:-linux-image-6.12-amd64}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gpumon-vm/$kernel
mkdir -p "$cache"
exec {lock}>"$cache.lock"
flock "$lock" # Tests that run side by side wait for the first to unpack the kernel.
if [[ ! -e $cache/initrd ]]; then
    mkdir -p "$cache"/root/{bin,modules,host}
    cd "$cache"
    apt-get download -qq -o APT::Sandbox::User=root "$(apt-cache depends "$kernel" | awk '/Depends: linux-image/ {print $2}')"
    dpkg -x linux-image-*.deb kernel
    cp kernel/boot/vmlinuz-* vmlinuz
    [[ -d kernel/lib ]] || ln -s usr/lib kernel/lib
    version=$(ls kernel/lib/modules)
    depmod -b kernel "$version"
    modprobe -d kernel -S "$version" -a -D virtio_pci 9pnet_virtio 9p | awk '$1 == "insmod" && !seen[$2]++ {print $2}' |
        cat -n | while read -r n module; do cp "$module" "root/modules/$(printf %02d "$n")-${module##*/}"; done
    cp "$(command -v busybox)" root/bin/
    cat >root/init <<'INIT'
#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done
mount -t 9p -o trans=virtio,version=9p2000.L,cache=loose,msize=512000,ro host /host
mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
mount -t cgroup2 cgroup /host/sys/fs/cgroup
mount -t devtmpfs dev /host/dev
mkdir /host/dev/shm /host/dev/pts
mount -t tmpfs shm /host/dev/shm
mount -t devpts pts /host/dev/pts
mount -t tmpfs run /host/run
ip link set lo up
sed 's/.*command=//' /host/proc/cmdline | base64 -d >/host/run/command
chroot /host /bin/bash /run/command
echo "vm-exit=$?"
poweroff -f
INIT
    chmod +x root/init
    (cd root && find . | cpio -o -H newc --quiet) >initrd
    rm -rf kernel linux-image-*.deb
fi
exec {lock}>&-
qemu-system-x86_64 -cpu max -smp 2 -m "${VM_MIB:-768}" -nographic -no-reboot -nic none -kernel "$cache/vmlinuz" -initrd "$cache/initrd" \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    -append "console=ttyS0 loglevel=0 panic=-1 mitigations=off command=$(printf %s "$1" | base64 -w0)" </dev/null |
    tr -d '\r' | awk -F= '/^vm-exit=/ {code = $2; ended = 1; next} /Probing EDD/ {began = 1; sub(/.*\033\[2J/, "")} began {print; fflush()} END {exit ended ? code : 125}'
