//go:build unix

package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

// ErrInUse means that another process runs a server on the directory.
var ErrInUse = errors.New("in use by another process")

// directory is the locked home of one server.
type directory struct {
	path string
	// file carries the lock. PostgreSQL inherits it, so the lock lasts until
	// its last process has gone.
	file *os.File
	// owner is whom PostgreSQL runs as, since it refuses root; nil unless we are root.
	owner *syscall.Credential
}

func lockDirectory(ctx context.Context, path string, patience time.Duration) (*directory, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	d := &directory{path: path, file: file}
	if err := d.lock(ctx, patience); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return d, nil
}

// lock is patient because the server of a process that was just killed is still shutting down.
func (d *directory) lock(ctx context.Context, patience time.Duration) error {
	for deadline := time.Now().Add(patience); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		err := syscall.Flock(int(d.file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%s is %w", d.path, ErrInUse)
		}
	}
	return ctx.Err()
}

// handOver gives what root owns in the directory to the user whom PostgreSQL runs as.
func (d *directory) handOver() error {
	if os.Geteuid() != 0 {
		return nil
	}
	info, err := d.file.Stat()
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Uid != 0 {
		d.owner = &syscall.Credential{Uid: stat.Uid, Gid: stat.Gid}
		return nil
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		account, err = user.Lookup("nobody")
	}
	if err != nil {
		return errors.New("PostgreSQL refuses to run as root, and there is no user postgres or nobody: run as another user")
	}
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)
	d.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	var paths []string
	err = filepath.WalkDir(d.path, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	})
	// The top goes last: it marks the work as done, and keeps the new owner out until then.
	for i := len(paths) - 1; i >= 0 && err == nil; i-- {
		err = os.Lchown(paths[i], uid, gid)
	}
	return err
}

// pathForServer names an entry of the directory for PostgreSQL. Under another
// user it may not pass through the parents, such as /root, so it enters by the
// descriptor that it inherits.
func (d *directory) pathForServer(name string) string {
	if d.owner != nil && runtime.GOOS == "linux" {
		return "/proc/self/fd/3/" + name
	}
	return filepath.Join(d.path, name)
}

func (d *directory) command(log *os.File, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = "/"
	// PGPORT and its like, meant for another server, must not reach this one.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"}
	cmd.Stdout, cmd.Stderr = log, log
	cmd.ExtraFiles = []*os.File{d.file}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: d.owner}
	return cmd
}
