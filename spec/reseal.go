package spec

import (
	"encoding/json"
	"strings"

	"subfleet/internal/setting"
)

// Resealer seals stored secrets anew with the first key. It gives copies of a
// secret the same new form, so that a deduced config still equals its sources.
type Resealer struct {
	keys *Keyring
	done map[string]string
	// onlyClear leaves alone what is sealed already, with whichever key.
	onlyClear bool
}

// NewResealer returns a Resealer for one pass over everything that is stored.
func NewResealer(keys *Keyring) *Resealer {
	return &Resealer{keys: keys, done: map[string]string{}}
}

// Secrets counts the distinct secrets that it sealed anew.
func (r *Resealer) Secrets() int { return len(r.done) }

// Config reseals a stored configuration or deduced config.
func (r *Resealer) Config(stored json.RawMessage) (resealed json.RawMessage, changed bool, err error) {
	return r.reseal(stored, configOutline())
}

// Subscriber reseals a stored subscriber.
func (r *Resealer) Subscriber(stored json.RawMessage) (resealed json.RawMessage, changed bool, err error) {
	return r.reseal(stored, subscriberOutline())
}

// Needs returns the needs of a config after it was resealed.
func (r *Resealer) Needs(former []Need) []Need {
	needs := map[Need]bool{}
	for _, need := range former {
		if !strings.HasPrefix(need, NeedKey) {
			needs[need] = true
		}
	}
	if ids := r.keys.IDs(); len(ids) > 0 {
		needs[NeedKey+ids[0]] = true
	}
	return sortedNames(needs)
}

func (r *Resealer) reseal(stored json.RawMessage, at *outline) (resealed json.RawMessage, changed bool, err error) {
	document, err := readStored(stored)
	if err != nil {
		return nil, false, err
	}
	var problems setting.Problems
	at.rewriteSecrets(document, func(isURL bool, path string, value any) any {
		found, _ := parseSecret(value)
		switch address := setting.URL(found.text); {
		case isURL && len(address.Credentials()) > 0 && len(r.keys.IDs()) == 0:
			found = secret{text: address.String()}
		case isURL && len(address.Credentials()) > 0:
			// An older release did not find the password in an ambiguous URL.
			found = secret{maskedURL: address.String()}
			found.sealed, err = r.once(string(address), DefaultNamespace, func() (string, error) { return string(address), nil })
		case found.maskedURL != setting.URL(found.maskedURL).String() && (r.onlyClear || r.keys.current(found.sealed)):
			// It masked only part of such a password.
		case found.sealed == "" || r.onlyClear || r.keys.current(found.sealed):
			return value
		default:
			found.sealed, err = r.once(found.sealed, splitSealed(found.sealed).namespace, func() (string, error) { return r.keys.open(found.sealed) })
		}
		if err != nil {
			problems.Add(path, "%s", err)
		}
		found.maskedURL, changed = setting.URL(found.maskedURL).String(), true
		return found.value()
	})
	if !changed || len(problems) > 0 {
		return stored, false, problems.Err()
	}
	return encode(document), true, nil
}

// once seals the clear text of a stored secret, unless it has done so before.
func (r *Resealer) once(stored, namespace string, open func() (string, error)) (string, error) {
	if r.done[stored] == "" {
		clearText, err := open()
		if err != nil {
			return "", err
		}
		if r.done[stored], err = r.keys.in(namespace).seal(clearText); err != nil {
			return "", err
		}
	}
	return r.done[stored], nil
}

// SealClearPasswords keeps out of an export the passwords that an older release
// stored in clear. Without a key it masks them.
func (e *Export) SealClearPasswords(keys *Keyring) (err error) {
	r := NewResealer(keys)
	r.onlyClear = true
	for i := range e.Configurations {
		if e.Configurations[i], _, err = r.Config(e.Configurations[i]); err != nil {
			return err
		}
	}
	for i := range e.Subscribers {
		if e.Subscribers[i].Document, _, err = r.Subscriber(e.Subscribers[i].Document); err != nil {
			return err
		}
	}
	for i := range e.Bus.Clients {
		e.Bus.Clients[i].Address = setting.URL(e.Bus.Clients[i].Address).String()
	}
	return nil
}
