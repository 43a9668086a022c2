//go:build unix

// Package embedded runs the installed PostgreSQL as a child of this process:
// on loopback, behind a password, with its data kept in a directory.
package embedded

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"subfleet/internal/child"
)

// The entries of a server's directory.
const (
	DataName     = "data"
	PasswordName = "password"
	LogName      = "log"
)

const (
	superuser    = "subfleet"
	startTimeout = 2 * time.Minute
	stopTimeout  = 30 * time.Second
)

// Config describes a server.
type Config struct {
	// Dir is made if it is missing, and belongs to the server alone.
	Dir  string
	Port int
	// Settings are PostgreSQL's, each as name=value.
	Settings []string
	// Throwaway data is never flushed to disk.
	Throwaway bool
	// LockPatience is how long to wait for another server to leave Dir.
	LockPatience time.Duration
}

// Server is a running PostgreSQL.
type Server struct {
	config   Config
	dir      *directory
	programs string
	password string
	process  *child.Process
}

// Start creates the data if there is none, and returns once the server accepts
// connections. The server stops when this process ends, however it ends.
func Start(ctx context.Context, config Config) (*Server, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	dir, err := lockDirectory(ctx, config.Dir, config.LockPatience)
	if err != nil {
		return nil, fmt.Errorf("starting PostgreSQL: %w", err)
	}
	// From here on the server's copy of the descriptor holds the lock.
	defer dir.file.Close()
	s := &Server{config: config, dir: dir}
	if err := s.start(ctx); err != nil {
		return nil, fmt.Errorf("starting PostgreSQL: %w", err)
	}
	return s, nil
}

func (s *Server) start(ctx context.Context) (err error) {
	if s.programs, err = chooseInstallation(ctx, s.path(DataName)); err != nil {
		return err
	}
	if err := s.dir.handOver(); err != nil {
		return err
	}
	log, err := os.OpenFile(s.path(LogName), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	if _, err := os.Stat(s.path(DataName)); errors.Is(err, os.ErrNotExist) {
		if err := s.create(ctx, log); err != nil {
			return err
		}
	}
	password, err := os.ReadFile(s.path(PasswordName))
	if err != nil {
		return err
	}
	s.password = string(password)

	args := []string{"-D", s.dir.pathForServer(DataName), "-h", "127.0.0.1", "-p", strconv.Itoa(s.config.Port), "-k", ""}
	if s.config.Throwaway {
		args = append(args, "--fsync=off", "--full_page_writes=off")
	}
	for _, setting := range s.config.Settings {
		args = append(args, "-c", setting)
	}
	// SIGINT is PostgreSQL's fast shutdown.
	if s.process, err = child.Start(s.dir.command(log, s.Program("postgres"), args...), syscall.SIGINT); err != nil {
		return err
	}
	if err := s.awaitConnection(ctx); err != nil {
		_ = s.Stop()
		return s.withLog(err)
	}
	return nil
}

// create runs initdb beside the final place, so that an interrupted run leaves no half-made data.
func (s *Server) create(ctx context.Context, log *os.File) error {
	const unfinished = DataName + ".new"
	if err := os.RemoveAll(s.path(unfinished)); err != nil {
		return err
	}
	if err := os.WriteFile(s.path(PasswordName), []byte(rand.Text()), 0o600); err != nil {
		return err
	}
	if owner := s.dir.owner; owner != nil {
		if err := os.Lchown(s.path(PasswordName), int(owner.Uid), int(owner.Gid)); err != nil {
			return err
		}
	}
	args := []string{
		"-D", s.dir.pathForServer(unfinished), "--encoding=UTF8", "--locale=C",
		"--username", superuser, "--auth=scram-sha-256", "--pwfile", s.dir.pathForServer(PasswordName),
	}
	if s.config.Throwaway {
		args = append(args, "--no-sync")
	}
	initdb, err := child.Start(s.dir.command(log, s.Program("initdb"), args...), syscall.SIGKILL)
	if err != nil {
		return err
	}
	if err := initdb.Wait(ctx); err != nil {
		initdb.Kill()
		return s.withLog(err)
	}
	return os.Rename(s.path(unfinished), s.path(DataName))
}

func (s *Server) awaitConnection(ctx context.Context) error {
	for !s.process.Exited() {
		conn, err := pgconn.Connect(ctx, s.URL("postgres"))
		if err == nil {
			return conn.Close(ctx)
		}
		const invalidPassword = "28P01"
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ctx.Err() != nil || ok && refusal.Code == invalidPassword {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
	return errors.New("the server ended")
}

func (s *Server) withLog(err error) error {
	log, _ := os.ReadFile(s.path(LogName))
	return fmt.Errorf("%w; %s ends with:\n%s", err, s.path(LogName), log[max(0, len(log)-2000):])
}

func (s *Server) path(name string) string { return filepath.Join(s.dir.path, name) }

// Program is the path of one of this server's programs, such as pg_basebackup.
func (s *Server) Program(name string) string { return filepath.Join(s.programs, name) }

// URL connects to a database as the superuser. It holds the password.
func (s *Server) URL(database string) string {
	address := url.URL{
		Scheme:   "postgres",
		User:     url.UserPassword(superuser, s.password),
		Host:     net.JoinHostPort("127.0.0.1", strconv.Itoa(s.config.Port)),
		Path:     database,
		RawQuery: "sslmode=disable",
	}
	return address.String()
}

// Wait returns nil when ctx ends, and an error if the server ends before that.
func (s *Server) Wait(ctx context.Context) error {
	_ = s.process.Wait(ctx)
	if ctx.Err() != nil {
		return nil
	}
	return s.withLog(errors.New("PostgreSQL ended unexpectedly"))
}

// Stop disconnects the clients and shuts down cleanly.
func (s *Server) Stop() error { return s.process.Stop(syscall.SIGINT, stopTimeout) }

// Crash ends the server without a checkpoint, so that its next start is a recovery.
func (s *Server) Crash() { _ = s.process.Stop(syscall.SIGQUIT, stopTimeout) }
