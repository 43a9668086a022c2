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
		if ids := r.keys.IDs(); strings.HasPrefix(need, NeedKey) && len(ids) > 0 {
			need = NeedKey + ids[0]
		}
		needs[need] = true
	}
	return sortedNames(needs)
}

func (r *Resealer) reseal(stored json.RawMessage, at *outline) (resealed json.RawMessage, changed bool, err error) {
	document, err := readStored(stored)
	if err != nil {
		return nil, false, err
	}
	var problems setting.Problems
	at.rewriteSecrets(document, func(_ bool, path string, value any) any {
		found, _ := parseSecret(value)
		if found.sealed == "" || r.keys.current(found.sealed) {
			return value
		}
		if found.sealed, err = r.anew(found.sealed); err != nil {
			problems.Add(path, "%s", err)
		}
		changed = true
		return found.value()
	})
	if !changed || len(problems) > 0 {
		return stored, false, problems.Err()
	}
	return encode(document), true, nil
}

func (r *Resealer) anew(sealed string) (string, error) {
	if r.done[sealed] == "" {
		clearText, err := r.keys.open(sealed)
		if err != nil {
			return "", err
		}
		if r.done[sealed], err = r.keys.seal(clearText); err != nil {
			return "", err
		}
	}
	return r.done[sealed], nil
}
