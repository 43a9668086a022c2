package cli

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"time"

	"subfleet/api/auth"
)

type keygenCommand struct {
	Encryption encryptionKeyCommand `cmd:"" help:"Print a key for --encryption-key."`
	JWT        keyPairCommand       `cmd:"" name:"jwt" help:"Write a key pair for --jwt-public-key and the token command."`
}

type encryptionKeyCommand struct{}

func (*encryptionKeyCommand) Run(s *Session) error {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // It never fails.
	_, err := fmt.Fprintln(s.out, base64.StdEncoding.EncodeToString(key))
	return err
}

type keyPairCommand struct {
	Name string `arg:"" default:"subfleet" help:"It writes NAME.key and NAME.pub (${default})."`
}

func (c *keyPairCommand) Run(s *Session) error {
	private, public, err := auth.GenerateKeyPair()
	if err != nil {
		return err
	}
	if err := createFile(c.Name+".key", private, 0o600); err != nil {
		return err
	}
	if err := createFile(c.Name+".pub", public, 0o644); err != nil {
		return errors.Join(err, os.Remove(c.Name+".key"))
	}
	s.notef("Start API nodes with --jwt-public-key %s.pub", c.Name)
	s.notef("Make tokens with: subfleet token --private-key %s.key --subject NAME --role ADMIN", c.Name)
	return nil
}

// createFile never replaces a file, since a lost key cannot be made again.
func createFile(path string, content []byte, mode os.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fmt.Errorf("writing a key: %w", err)
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

type tokenCommand struct {
	PrivateKey string        `default:"subfleet.key" placeholder:"FILE" help:"The PEM private key (${default})."`
	Subject    string        `required:"" placeholder:"NAME" help:"Whom the token is for, as the audit log will name them."`
	Role       auth.Role     `default:"USER" enum:"USER,ADMIN" help:"USER or ADMIN."`
	Lifetime   time.Duration `default:"24h" help:"How long it is valid. A token cannot be withdrawn."`
	Audience   string        `default:"subfleet" help:"The nodes' --jwt-audience."`
}

func (c *tokenCommand) Run(s *Session) error {
	if c.Subject == "" || c.Lifetime <= 0 {
		return failf(exitInvalid, "--subject must not be empty, and --lifetime must be above 0")
	}
	key, err := os.ReadFile(c.PrivateKey)
	if err != nil {
		return fmt.Errorf("reading --private-key: %w", err)
	}
	token, err := auth.Sign(key, auth.Grant{Caller: auth.Caller{Name: c.Subject, Role: c.Role}, Audience: c.Audience, Lifetime: c.Lifetime})
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(s.out, token)
	return err
}

type whoamiCommand struct{}

func (*whoamiCommand) Run(ctx context.Context, s *Session) error {
	return sendAndShow(ctx, s, get("me"), func(t *table, caller auth.Caller) {
		t.field("Name", caller.Name)
		t.field("Role", string(caller.Role))
	})
}
