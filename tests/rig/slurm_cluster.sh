#!/usr/bin/env bash
# Usage, as the first process of new namespaces: slurm_cluster.sh FOLDER [PATH...]
# Starts a real Slurm with two nodes and an ordinary user, "student", who can reach each PATH.
set -euo pipefail
folder=$1
shift
PATH=$PATH:/usr/sbin
ip link set lo up
ip address add 127.0.0.2/8 dev lo # With only 127.0.0.1, Slurm never finds its nodes.
hostname login1

# The changes below are mounts, which only this cluster sees.
{ cat /etc/passwd && echo "student:*:4242:4242::$folder/home:/bin/bash"; } >"$folder/passwd"
{ cat /etc/group && echo "student:x:4242:"; } >"$folder/group"
mount --bind "$folder/passwd" /etc/passwd
mount --bind "$folder/group" /etc/group
mount -t tmpfs -o mode=755 none /run
mount -t tmpfs -o mode=755 none /etc/slurm
mkdir /run/{munge,sshd,controller}
student=(setpriv --reuid 4242 --regid 4242 --clear-groups)
held=()
for path; do
    exec {descriptor}<"$path"
    held+=("$descriptor")
done
for path; do
    closed=$path
    until "${student[@]}" test -e "$closed"; do closed=$(dirname "$closed"); done
    [[ $closed == "$path" ]] || "${student[@]}" test -x "$closed" ||
        mount -t tmpfs -o mode=755 none "$closed"
    mkdir -p "$path"
    mount --no-canonicalize --bind "/proc/self/fd/${held[0]}" "$path"
    held=("${held[@]:1}")
done

(umask 077 && head -c 128 /dev/urandom >/run/munge/key)
munged --force --origin 127.0.0.1 --key-file /run/munge/key --log-file "$folder/munge.log" \
    --seed-file /run/munge/seed
cat - "$folder/more.conf" >/etc/slurm/slurm.conf <<CONF
ClusterName=rig
SlurmctldHost=login1(127.0.0.1)
SlurmUser=root
StateSaveLocation=/run/controller
SlurmdSpoolDir=/run/%n
SlurmdPidFile=/run/%n.pid
SlurmctldLogFile=$folder/controller.log
SlurmdLogFile=$folder/%n.log
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=2000
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
ReturnToService=2
KillWait=5
GresTypes=gpu
NodeName=DEFAULT CPUs=4 RealMemory=16000 Gres=gpu:2
NodeName=node1 NodeHostname=login1 NodeAddr=127.0.0.1 Port=7001
NodeName=node2 NodeHostname=login1 NodeAddr=127.0.0.1 Port=7002
PartitionName=gpu Nodes=ALL Default=YES MaxTime=24:00:00
PartitionName=urgent Nodes=ALL PriorityTier=2
CONF
printf 'Name=gpu File=%s\n' /dev/zero /dev/full >/etc/slurm/gres.conf
cp "$folder/cgroup.conf" /etc/slurm
slurmctld
for node in node1 node2; do
    mkdir "/run/$node"
    slurmd -N "$node"
done
for _ in {1..300}; do
    [[ $(sinfo -h -p gpu -o '%t %D' 2>/dev/null) == "idle 2" ]] && echo ready && break
    sleep 0.2
done
exec >&-
read -r _ # The cluster lasts until its input closes.
