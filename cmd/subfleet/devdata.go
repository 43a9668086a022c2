package main

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// devData is what dev keeps between runs.
type devData struct {
	// lock keeps a second dev out until it is closed.
	lock        *os.File
	postgresDir string
	key         string
}

func openDevData(dir string) (data devData, err error) {
	if dir == "" {
		if dir, err = defaultDataDir(); err != nil {
			return data, err
		}
	}
	if err = os.MkdirAll(dir, 0o700); err == nil {
		data.lock, err = os.Open(dir)
	}
	if err == nil {
		err = syscall.Flock(int(data.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	}
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = fmt.Errorf("another subfleet dev is using %s; stop it, or choose another directory", dir)
	}
	if err == nil {
		data.postgresDir = filepath.Join(dir, "postgresql")
		data.key, err = keepKey(filepath.Join(dir, "encryption-key"), data.postgresDir)
	}
	if err != nil {
		_ = data.lock.Close()
		return data, fmt.Errorf("--data-dir: %w", err)
	}
	return data, nil
}

func defaultDataDir() (string, error) {
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "subfleet"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("give --data-dir, since %w", err)
	}
	return filepath.Join(home, ".local", "share", "subfleet"), nil
}

// keepKey reads the key, or makes one if there is no database yet.
func keepKey(path, postgresDir string) (string, error) {
	kept, err := os.ReadFile(path)
	if !errors.Is(err, os.ErrNotExist) {
		return string(kept), err
	}
	if _, err := os.Stat(postgresDir); err == nil {
		return "", fmt.Errorf("%s is missing, and the secrets stored in %s cannot be read without it; restore it, or give them up with: openssl rand -base64 32 > %[1]s", path, postgresDir)
	}
	random := make([]byte, 32)
	rand.Read(random)
	key := base64.StdEncoding.EncodeToString(random) + "\n"
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(key)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return "", err
	}
	return key, os.Rename(file.Name(), path)
}
