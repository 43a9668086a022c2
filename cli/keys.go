package cli

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"subfleet/api/auth"
	"subfleet/spec"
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
	Role       []string      `help:"VIEWER, USER or ADMIN for the whole fleet, or such as payments:ADMIN for one namespace. With no --group, it is USER by default."`
	Group      []string      `help:"A group, which a namespace may give a role."`
	Lifetime   time.Duration `default:"24h" help:"How long it is valid. A token cannot be withdrawn."`
	Audience   string        `default:"subfleet" help:"The nodes' --jwt-audience."`
}

func (c *tokenCommand) Run(s *Session) error {
	if c.Subject == "" || c.Lifetime <= 0 {
		return failf(exitInvalid, "--subject must not be empty, and --lifetime must be above 0")
	}
	for _, role := range c.Role {
		namespace, name, scoped := strings.Cut(role, ":")
		if !scoped {
			name = role
		}
		if !slices.Contains(auth.Roles, auth.Role(name)) || scoped && (!spec.ValidNamespace(namespace) || namespace == spec.DefaultNamespace) {
			return failf(exitInvalid, "--role takes VIEWER, USER or ADMIN, alone or after a namespace other than default, as in payments:ADMIN")
		}
	}
	caller := auth.Caller{Name: c.Subject, Groups: slices.Concat(c.Role, c.Group)}
	if len(caller.Groups) == 0 {
		caller.Role = auth.User
	}
	key, err := os.ReadFile(c.PrivateKey)
	if err != nil {
		return fmt.Errorf("reading --private-key: %w", err)
	}
	token, err := auth.Sign(key, auth.Grant{Caller: caller, Audience: c.Audience, Lifetime: c.Lifetime})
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
		for _, namespace := range slices.Sorted(maps.Keys(caller.Namespaces)) {
			t.field("Role in "+namespace, string(caller.Namespaces[namespace]))
		}
	})
}
