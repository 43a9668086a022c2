package servers

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"subfleet/internal/child"
)

// Command describes a program that runs until it is stopped.
type Command struct {
	Path string
	Args []string
	// Env is added to this process's environment.
	Env []string
	// Dir is where it runs; by default a new directory.
	Dir string
	// Ready, if set, is the text that it logs once it serves.
	Ready string
	// RetryOn is text in the log of a start that failed by chance, and is worth repeating.
	RetryOn string
}

const mostRetries = 2

// heavyStart lets one virtual machine, or one cluster of them, start at a time. Side
// by side on few cores, they run into their own time-outs.
var heavyStart sync.Mutex

func (c Command) isHeavy() bool {
	name := filepath.Base(c.Path)
	return name == "java" || name == "rabbitmq-server"
}

// Process is a program that can be stopped and started again. One goroutine at a time may control it.
type Process struct {
	command Command
	log     string
	child   *child.Process
	// logStart is where the current run begins in the log.
	logStart int
	retries  int
}

// Run starts a program and waits until it is ready. It is killed when the test
// ends, and its log is shown if the test failed.
func Run(t T, command Command) *Process {
	t.Helper()
	return RunTogether(t, command)[0]
}

// RunTogether is Run for programs that become ready only once they have found each other.
func RunTogether(t T, commands ...Command) []*Process {
	t.Helper()
	if slices.ContainsFunc(commands, Command.isHeavy) {
		heavyStart.Lock()
		defer heavyStart.Unlock()
	}
	var processes []*Process
	for _, command := range commands {
		p := newProcess(t, command)
		p.launch(t)
		processes = append(processes, p)
	}
	for _, p := range processes {
		p.awaitReady(t)
	}
	return processes
}

func newProcess(t T, command Command) *Process {
	t.Helper()
	name := filepath.Base(command.Path)
	logs := Dir(t, name)
	if command.Dir == "" {
		command.Dir = logs
	}
	p := &Process{command: command, log: filepath.Join(logs, "log")}
	t.Cleanup(p.Kill)
	showLogOnFailure(t, name, p.log)
	return p
}

// Start starts the stopped program, with the same ports and data, and waits until it is ready.
func (p *Process) Start(t T) {
	t.Helper()
	p.launch(t)
	p.awaitReady(t)
}

func (p *Process) launch(t T) {
	t.Helper()
	if p.Running() {
		t.Fatalf("%s is already running", p.command.Path)
	}
	log, err := os.OpenFile(p.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(t, err)
	defer log.Close()
	p.logStart = len(p.Log())

	cmd := exec.Command(p.command.Path, p.command.Args...)
	cmd.Dir, cmd.Env = p.command.Dir, append(os.Environ(), p.command.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	p.child, err = child.Start(cmd, syscall.SIGKILL)
	check(t, err)
}

func (p *Process) awaitReady(t T) {
	t.Helper()
	err := await(func(context.Context) error {
		if content, _ := os.ReadFile(p.log); !bytes.Contains(content[p.logStart:], []byte(p.command.Ready)) {
			return fmt.Errorf("%s did not log %q", p.command.Path, p.command.Ready)
		}
		return nil
	}, p.child.Exited)
	if err != nil && !p.Running() && p.command.RetryOn != "" && strings.Contains(p.Log()[p.logStart:], p.command.RetryOn) && p.retries < mostRetries {
		p.retries++
		p.Start(t)
	} else if err != nil {
		t.Fatalf("%v; its log ends with:\n%s", err, logTail(p.log, p.logStart))
	}
}

// Stop sends SIGTERM and waits for the program to end, with any exit status.
func (p *Process) Stop(t T) {
	t.Helper()
	p.Signal(syscall.SIGTERM)
	p.Thaw()
	_ = p.Wait(t)
}

// Restart is Stop and Start.
func (p *Process) Restart(t T) {
	t.Helper()
	p.Stop(t)
	p.Start(t)
}

// Wait waits for the program to end, and returns nil if its exit status is 0.
func (p *Process) Wait(t T) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	err := p.child.Wait(ctx)
	if p.Running() {
		t.Fatalf("%s did not end within %s", p.command.Path, patience)
	}
	return err
}

// Kill ends the program and its children with SIGKILL.
func (p *Process) Kill() {
	if p.child != nil {
		p.child.Kill()
	}
}

// Freeze suspends the program: its connections stay open and nothing answers.
func (p *Process) Freeze() { p.child.SignalGroup(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (p *Process) Thaw() { p.child.SignalGroup(syscall.SIGCONT) }

// Signal signals the program and does not wait.
func (p *Process) Signal(signal syscall.Signal) { p.child.Signal(signal) }

// Running tells whether the program has started and not ended.
func (p *Process) Running() bool { return p.child != nil && !p.child.Exited() }

// PID is the id of the program's process.
func (p *Process) PID() int { return p.child.PID() }

// Log is all that the program has written, in all its runs.
func (p *Process) Log() string {
	content, _ := os.ReadFile(p.log)
	return string(content)
}

func writeFile(t T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// AwaitPort waits until host:port accepts a connection.
func AwaitPort(t T, addr string) {
	t.Helper()
	check(t, await(func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}, never))
}

// run runs a command to its end, and returns what it prints.
func run(t T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", filepath.Base(cmd.Path), err, output)
	}
	return string(output)
}
