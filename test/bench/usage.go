package main

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"subfleet/test/servers"
)

type usage struct{ cpuSeconds, peakMiB float64 }

func readUsage(t servers.T, process *servers.Process) usage {
	proc, err := procfs.NewProc(process.PID())
	check(t, err)
	cpu, err := cpuSeconds(process.PID())
	check(t, err)
	status, err := proc.NewStatus()
	check(t, err)
	return usage{cpuSeconds: cpu, peakMiB: float64(status.VmHWM) / (1 << 20)}
}

func cpuSeconds(pid int) (float64, error) {
	// Linux's id for that process's CPU clock, which is finer than the 10 ms ticks in /proc.
	var cpu unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|2), &cpu)
	return time.Duration(cpu.Nano()).Seconds(), err
}

func countSockets(t servers.T, process *servers.Process) (count int) {
	proc, err := procfs.NewProc(process.PID())
	check(t, err)
	targets, err := proc.FileDescriptorTargets()
	check(t, err)
	for _, target := range targets {
		if strings.HasPrefix(target, "socket:") {
			count++
		}
	}
	return count
}

// database is a PostgreSQL that serves one contender alone. It is nil for one that needs none.
type database struct {
	url  string
	conn *pgx.Conn
}

type databaseUsage struct{ cpuSeconds, walBytes float64 }

// startDatabase undoes the settings that make the tests' servers cheap.
func startDatabase(t servers.T) *database {
	url := servers.NewPostgres(t, "fsync=on", "full_page_writes=on").URL
	conn, err := pgx.Connect(context.Background(), url)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	_, err = conn.Exec(context.Background(), "CREATE DATABASE empty")
	check(t, err)
	return &database{strings.Replace(url, "/subfleet?", "/empty?", 1), conn}
}

func (d *database) checkpoint(t servers.T) {
	if d != nil {
		_, err := d.conn.Exec(context.Background(), "CHECKPOINT")
		check(t, err)
	}
}

// read adds up all of the server's processes, those that have ended included.
func (d *database) read(t servers.T) (used databaseUsage) {
	if d == nil {
		return used
	}
	check(t, d.conn.QueryRow(context.Background(), "SELECT pg_current_wal_insert_lsn() - '0/0'").Scan(&used.walBytes))
	all, err := procfs.AllProcs()
	check(t, err)
	stats := map[int]procfs.ProcStat{}
	for _, proc := range all {
		if stat, err := proc.Stat(); err == nil {
			stats[proc.PID] = stat
		}
	}
	server := stats[stats[int(d.conn.PgConn().PID())].PPID]
	const ticksPerSecond = 100
	used.cpuSeconds = float64(server.CUTime+server.CSTime) / ticksPerSecond
	for pid, stat := range stats {
		if pid == server.PID || stat.PPID == server.PID {
			// One that has just ended counts as nothing.
			cpu, _ := cpuSeconds(pid)
			used.cpuSeconds += cpu
		}
	}
	return used
}
