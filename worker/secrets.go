package worker

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"subfleet/db"
	"subfleet/internal/setting"
	"subfleet/spec"
)

const (
	maxSecretBytes = 1 << 20
	maxTextBytes   = 2048
)

// secrets is the clear text that must not leave the worker.
type secrets setting.Scrubber

func (s *secrets) add(more setting.Scrubber) { (*setting.Scrubber)(s).Add(more...) }

// scrub makes text from a library, broker or handler fit to log and to store.
func (s secrets) scrub(text string) string {
	text = setting.Scrubber(s).Scrub(text)
	if len(text) > maxTextBytes {
		text = text[:maxTextBytes] + "…"
	}
	return db.CleanText(text)
}

func (r *replica) scrub(text string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.secrets.scrub(text)
}

// load reads the subscriber's settings, with its secret files as they are now.
func (r *replica) load() (*spec.Plan, error) {
	files := map[string]string{}
	plan, err := r.worker.load(r.claim.Config, files)
	if err != nil {
		return nil, err
	}
	plan.Confinement = r.confinement
	r.mu.Lock()
	defer r.mu.Unlock()
	r.secrets.add(plan.Secrets)
	if r.engine == nil {
		r.secretFiles = files
	}
	return plan, nil
}

// load records in files the secret files that it read.
func (w *Worker) load(config json.RawMessage, files map[string]string) (*spec.Plan, error) {
	return spec.Load(config, spec.Secrets{Keys: w.Keys, File: func(name string) (string, error) {
		secret, err := w.readSecret(name)
		files[name] = secret
		return secret, err
	}})
}

// readSecret returns the content of a file in the secrets folder, or in a namespace's folder there.
func (w *Worker) readSecret(name string) (string, error) {
	if w.SecretsDir == "" {
		return "", errors.New("this worker has no --secrets-dir")
	}
	if _, file := spec.SplitFullID(name); !filepath.IsLocal(name) || filepath.Base(file) != file {
		return "", fmt.Errorf("%q is not the name of a file in --secrets-dir", name)
	}
	file, err := os.Open(filepath.Join(w.SecretsDir, name))
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxSecretBytes+1))
	if err != nil {
		return "", err
	}
	if len(content) > maxSecretBytes {
		return "", fmt.Errorf("the secret file %q is larger than 1 MiB", name)
	}
	return string(content), nil
}
