// Package topology reads a machine's CPUs and NUMA zones from sysfs.
//
// Cores and sockets are numbered as lscpu numbers them: from 0, in order of their first CPU. The kernel's own
// core_id will not do, since it repeats between sockets and even between the zones of one socket.
//
// The usual library, ghw (v0.27.0), is not used. It finds a zone's CPUs only through nodeN/cpuM links and never reads
// cpulist or cpumap, it returns no zones when the NUMA folder is missing, and it stops at the first zone that lacks a
// distance file.
package topology
