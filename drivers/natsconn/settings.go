// Package natsconn is what the drivers for core NATS and JetStream share: the
// connection, its settings, and the form of a message.
package natsconn

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"subfleet/drivers"
	"subfleet/internal/setting"
)

// AMBSS's error codes for JetStream, which core NATS borrows.
const (
	CodeOptions      = -401
	CodeConnect      = -402
	CodeSubscribe    = -406
	CodeCannotStart  = -407
	CodeStartRefused = -408
	CodeUnsubscribe  = -501
)

var schemes = drivers.Schemes{
	{Name: "nats", Port: 4222}, {Name: "tls", Port: 4222, TLS: true},
	{Name: "ws", Port: 80, Path: true}, {Name: "wss", Port: 443, TLS: true, Path: true},
}

// Settings is brokerConnection.
type Settings struct {
	drivers.Connection
	Token       setting.Secret `json:"token" doc:"Token to connect with."`
	Credentials setting.Secret `json:"credentials" doc:"Text of a .creds file: a user's JWT and seed."`
	NKeySeed    setting.Secret `json:"nkeySeed" doc:"Seed of a user's nkey, which starts with SU."`
	TLSFirst    bool           `json:"tlsFirst" doc:"Begin with the TLS handshake, for a server that sets handshake_first."`
	InboxPrefix string         `json:"inboxPrefix" default:"_INBOX" doc:"Prefix of the subjects that replies arrive on, for a user who may not subscribe to the usual one."`
}

// Check implements setting.Checker.
func (s *Settings) Check() setting.Problems {
	problems := s.CheckURLs(schemes)
	if s.Credentials != "" && s.NKeySeed != "" {
		problems.Add("nkeySeed", "cannot be used with credentials, which hold a seed of their own")
	}
	if s.Token != "" && (s.Username != "" || s.Password != "") {
		problems.Add("token", "cannot be used with username and password")
	}
	if err := CheckSubject(s.InboxPrefix, false); err != nil {
		problems.Add("inboxPrefix", "%v", err)
	}
	return problems
}

// signing returns the option for an nkey. Its errors never wrap the parser's,
// which may quote the seed.
func (s *Settings) signing() (nats.Option, error) {
	switch {
	case s.Credentials != "":
		if _, err := nkeys.ParseDecoratedUserNKey([]byte(s.Credentials)); err != nil {
			return nil, errors.New("brokerConnection.credentials holds no user's seed; give the text of the .creds file, not its path")
		}
		return nats.UserCredentialBytes([]byte(s.Credentials)), nil
	case s.NKeySeed != "":
		pair, err := nkeys.ParseDecoratedUserNKey([]byte(s.NKeySeed))
		if err != nil {
			return nil, errors.New("brokerConnection.nkeySeed is not a user's seed, which starts with SU")
		}
		public, err := pair.PublicKey()
		return nats.Nkey(public, pair.Sign), err
	}
	return nil, nil
}

// maxSubject keeps a line of the protocol below the server's 4 KiB, past which
// it closes the connection on all who share it.
const maxSubject = 2048

// CheckSubject says what is wrong with a subject.
func CheckSubject(subject string, wildcards bool) error {
	if len(subject) > maxSubject {
		return fmt.Errorf("the subject is longer than %d bytes", maxSubject)
	}
	if strings.ContainsFunc(subject, isBlank) {
		return fmt.Errorf("the subject %q holds a space or a control character", subject)
	}
	ended := false
	for token := range strings.SplitSeq(subject, ".") {
		switch {
		case token == "":
			return fmt.Errorf("the subject %q has an empty part", subject)
		case !wildcards && (token == "*" || token == ">"):
			return fmt.Errorf("the subject %q holds a wildcard", subject)
		case ended:
			return fmt.Errorf("the subject %q goes on after >", subject)
		}
		ended = token == ">"
	}
	return nil
}

func isBlank(r rune) bool { return r == ' ' || unicode.IsControl(r) }

// CheckFilters checks subjects to subscribe to. Two that overlap would deliver
// a message twice.
func CheckFilters(subjects []string) (problems setting.Problems) {
	const most = 1000
	if len(subjects) > most {
		problems.Add("", "has more than %d subjects; use wildcards", most)
		return problems
	}
	for i, subject := range subjects {
		path := fmt.Sprintf("[%d]", i)
		if err := CheckSubject(subject, true); err != nil {
			problems.Add(path, "%v", err)
			continue
		}
		for _, earlier := range subjects[:i] {
			if Overlap(earlier, subject) {
				problems.Add(path, "%q overlaps %q", subject, earlier)
				break
			}
		}
	}
	return problems
}

// Overlap reports whether some subject matches both filters.
func Overlap(a, b string) bool {
	for a != "" && b != "" {
		var left, right string
		left, a, _ = strings.Cut(a, ".")
		right, b, _ = strings.Cut(b, ".")
		if left == ">" || right == ">" {
			return true
		}
		if left != right && left != "*" && right != "*" {
			return false
		}
	}
	return a == b
}

// CheckName checks the name of a stream, consumer, domain or queue group.
func CheckName(problems *setting.Problems, path, name string) {
	if len(name) > 200 || strings.ContainsAny(name, `.*>/\`) || strings.ContainsFunc(name, isBlank) {
		problems.Add(path, `must be at most 200 bytes, without spaces or any of . * > / \`)
	}
}
