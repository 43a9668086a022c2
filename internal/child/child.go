//go:build unix

// Package child runs programs that must not outlive this process, even when it
// is killed. It starts no goroutine.
package child

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"subfleet/internal/wait"
)

// Process is a running program, in a process group of its own so that Ctrl-C
// reaches only its parent, which decides what stops first.
type Process struct {
	name  string
	pid   int
	guard *Guard

	mu     sync.Mutex
	exited bool
	status syscall.WaitStatus
}

// Start starts cmd, whose input and output must be files or nil. If this
// process ends first, cmd's group gets orphanSignal.
func Start(cmd *exec.Cmd, orphanSignal syscall.Signal) (*Process, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{name: filepath.Base(cmd.Path), pid: cmd.Process.Pid}
	var err error
	p.guard, err = AtExit(`kill -"$1" -"$2"`, strconv.Itoa(int(orphanSignal)), strconv.Itoa(p.pid))
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	return p, cmd.Process.Release()
}

// PID is the id of the process and of its group.
func (p *Process) PID() int { return p.pid }

// Signal signals the process, unless it has ended.
func (p *Process) Signal(signal syscall.Signal) { p.kill(p.pid, signal) }

// SignalGroup signals the process and its children, unless it has ended.
func (p *Process) SignalGroup(signal syscall.Signal) { p.kill(-p.pid, signal) }

func (p *Process) kill(target int, signal syscall.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.exited {
		_ = syscall.Kill(target, signal)
	}
}

// Exited tells, without waiting, whether the process has ended.
func (p *Process) Exited() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.exited {
		if pid, _ := syscall.Wait4(p.pid, &p.status, syscall.WNOHANG, nil); pid == p.pid {
			p.exited = true
			p.guard.Cancel()
		}
	}
	return p.exited
}

// Wait waits for the process to end, and returns nil if its exit status is 0.
func (p *Process) Wait(ctx context.Context) error {
	for pause := time.Millisecond; !p.Exited(); pause = min(pause+time.Millisecond, 250*time.Millisecond) {
		if !wait.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
	switch {
	case p.status.Signaled():
		return fmt.Errorf("%s ended with signal: %s", p.name, p.status.Signal())
	case p.status.ExitStatus() != 0:
		return fmt.Errorf("%s ended with exit status %d", p.name, p.status.ExitStatus())
	}
	return nil
}

// Stop signals the process and waits for it; when patience runs out it kills the group.
func (p *Process) Stop(signal syscall.Signal, patience time.Duration) error {
	p.Signal(signal)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := p.Wait(ctx); p.Exited() {
		return err
	}
	p.Kill()
	return fmt.Errorf("%s did not stop within %s, and was killed", p.name, patience)
}

// Kill kills the process and its children, and waits for the process.
func (p *Process) Kill() {
	p.SignalGroup(syscall.SIGKILL)
	_ = p.Wait(context.Background())
}

// Guard is a shell that waits for the end of this process.
type Guard struct {
	shell *exec.Cmd
	pipe  io.Closer
}

// AtExit runs a shell script once this process has ended, however it ends. The
// caller must keep the Guard until then. Unlike a parent-death signal this
// works on macOS, and reaches grandchildren.
func AtExit(script string, args ...string) (*Guard, error) {
	// The kernel closes our end of the pipe when we die, which ends the read.
	shell := exec.Command("/bin/sh", append([]string{"-c", "trap '' HUP INT TERM; read _; " + script, "sh"}, args...)...)
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	shell.Dir = "/"
	pipe, err := shell.StdinPipe()
	if err == nil {
		err = shell.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("starting the shell that cleans up after this process: %w", err)
	}
	return &Guard{shell: shell, pipe: pipe}, nil
}

// Cancel ends the guard without running its script.
func (g *Guard) Cancel() {
	_ = g.shell.Process.Kill()
	_ = g.shell.Wait()
}
