package program

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"subfleet/handlers"
	"subfleet/handlers/reply"
	"subfleet/internal/child"
)

const (
	// exitPatience is how long a program has from the stop event to its exit.
	exitPatience = 5 * time.Second
	// outputPatience bounds the wait for pipes that something outside the
	// program's process group still holds open.
	outputPatience = time.Second
	maxLogLine     = 4 << 10
	logLineRate    = 100
)

// process is one run of a program, in a process group of its own.
type process struct {
	*conversation
	cmd *exec.Cmd
	log *slog.Logger
	// lastWords is its latest line on standard error.
	lastWords string
	// gone is closed once nothing is left of it, and every waiter is answered.
	gone chan struct{}
}

func spawn(cmd *exec.Cmd, log *slog.Logger) (*process, error) {
	stdin, input, inErr := os.Pipe()
	output, stdout, outErr := os.Pipe()
	errOutput, stderr, errErr := os.Pipe()
	defer closeAll(stdin, stdout, stderr)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	err := errors.Join(inErr, outErr, errErr)
	var guard *child.Guard
	if err == nil {
		guard, err = startGuarded(cmd)
	}
	if err != nil {
		closeAll(input, output, errOutput)
		return nil, err
	}
	p := &process{conversation: newConversation(input), cmd: cmd, log: log, gone: make(chan struct{})}
	go p.supervise(guard, output, errOutput)
	return p, nil
}

// startGuarded starts cmd so that its group dies even if the worker is killed.
func startGuarded(cmd *exec.Cmd) (*child.Guard, error) {
	if err := cmd.Start(); errors.Is(err, syscall.ENOEXEC) || errors.Is(err, syscall.ENOENT) {
		return nil, fmt.Errorf("%w; a script must begin with #! and an interpreter that the worker has, and end its lines with LF", err)
	} else if err != nil {
		return nil, err
	}
	guard, err := child.AtExit(`kill -9 -"$1"`, strconv.Itoa(cmd.Process.Pid))
	if err != nil {
		killGroup(cmd)
		_ = cmd.Wait()
	}
	return guard, err
}

func killGroup(cmd *exec.Cmd) { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// supervise owns the process, its pipes and the goroutines that work them.
func (p *process) supervise(guard *child.Guard, output, errOutput *os.File) {
	defer close(p.gone)
	var pipes sync.WaitGroup
	pipes.Go(p.writeEvents)
	pipes.Go(func() { p.logLines(errOutput) })
	pipes.Go(func() {
		if err := p.readAnswers(output); err != nil {
			p.kill(reply.Invalid("%s", err))
		}
	})

	_ = p.cmd.Wait() // ProcessState says how it ended.
	p.end(func() { killGroup(p.cmd) })
	guard.Cancel()
	closeAll(p.input)
	_ = output.SetReadDeadline(time.Now().Add(outputPatience))
	_ = errOutput.SetReadDeadline(time.Now().Add(outputPatience))
	pipes.Wait()
	closeAll(output, errOutput)

	detail := "the program ended with " + p.cmd.ProcessState.String()
	if p.lastWords != "" {
		detail += "; its last line on standard error: " + reply.Clip(p.lastWords, reply.MaxDetail)
	}
	p.abandon(handlers.Result{Outcome: handlers.Failed, Cause: "program exited", Detail: detail})
}

// kill ends the program at once. The oldest unanswered event gets blame.
func (p *process) kill(blame handlers.Result) {
	p.setBlame(blame)
	p.end(func() { killGroup(p.cmd) })
}

// stop sends the stop event and the end of input, and waits for the exit.
func (p *process) stop(ctx context.Context) {
	p.tell([]byte(stopEvent))
	p.endInput()
	select {
	case <-p.gone:
		return
	case <-ctx.Done():
	case <-time.After(exitPatience):
	}
	p.log.Warn("killing the program, which did not exit after the stop event")
	p.kill(interrupted)
	<-p.gone
}

// logLines keeps reading whatever the program writes, so that it never blocks.
func (p *process) logLines(errOutput io.Reader) {
	reader := bufio.NewReaderSize(errOutput, maxLogLine)
	limiter := rate.NewLimiter(logLineRate, logLineRate)
	dropped := 0
	for {
		line, more, err := reader.ReadLine()
		text := reply.Clip(string(line), maxLogLine)
		for more && err == nil {
			_, more, err = reader.ReadLine()
		}
		p.lastWords = cmp.Or(text, p.lastWords)
		write := text != "" && limiter.Allow()
		if text != "" && !write {
			dropped++
		}
		if dropped > 0 && (write || err != nil) {
			p.log.Warn("left out lines that the program wrote too fast", "lines", dropped)
			dropped = 0
		}
		if write {
			p.log.Info("program output", "line", text)
		}
		if err != nil {
			return
		}
	}
}
