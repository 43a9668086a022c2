package spec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"subfleet/internal/setting"
)

// sealer turns the secrets of a written config into their stored form.
type sealer struct {
	keys     *Keyring
	compared comparison
	// stored holds the former config's sealed secrets by their normal path, and
	// listed those in lists by the list's path and their masked form.
	stored map[string]secret
	listed map[[2]string][]secret
	// formerConfig and nextConfig are those of seal. Only a mask needs them compared.
	formerConfig, nextConfig object
	// moved are the sections whose address is not the former one.
	moved map[string]bool
	// lengths counts the items of each list of secrets in the next config.
	lengths map[string]int
}

// seal changes written in place. former and next are the normalised configs
// that hold before and after the write.
func seal(written, former, next object, keys *Keyring) (problems setting.Problems) {
	s := sealer{keys: keys, compared: keys.comparison(), stored: map[string]secret{}, listed: map[[2]string][]secret{}, formerConfig: former, nextConfig: next}
	configOutline().rewriteSecrets(former, func(_ bool, path string, value any) any {
		if found, _ := parseSecret(value); found.sealed != "" || found.isSharedURL() {
			found.maskedURL = setting.URL(found.maskedURL).String()
			s.stored[path] = found
			key := [2]string{withoutIndex(path), s.compared.url(found.maskedURL)}
			s.listed[key] = append(s.listed[key], found)
		}
		return value
	})
	configOutline().rewriteSecrets(written, func(isURL bool, path string, value any) any {
		given, err := parseSecret(value)
		if err != nil {
			return value // Validation reports it.
		}
		stored, err := s.store(given, isURL, normalPath(path))
		if err != nil {
			problems.Add(path, "%s", err)
			return value
		}
		return stored.value()
	})
	sortProblems(problems)
	return problems
}

func (s *sealer) store(given secret, isURL bool, path string) (secret, error) {
	if given.file != "" || given.sealed != "" && s.keys.offline {
		return given, nil
	}
	if isURL {
		// A space at either end comes from pasting, and would be sent as %20.
		given.text = strings.TrimSpace(given.text)
	}
	clearText := given.text
	if given.sealed != "" {
		var err error
		if clearText, err = s.keys.open(given.sealed); err != nil {
			return secret{}, err
		}
	}
	next := secret{}
	credentials := []string{clearText}
	if isURL {
		next.maskedURL, credentials = setting.URL(clearText).String(), setting.URL(clearText).Credentials()
	}
	ambiguous := isURL && setting.URL(clearText).Ambiguous()
	if ambiguous && given.maskedURL != "" {
		// An older release masked less of such a URL.
		given.maskedURL = next.maskedURL
	}
	switch {
	case given.sealed != "" && (given.maskedURL != next.maskedURL || len(credentials) == 0):
		return secret{}, errors.New("is not what was sealed: a sealed URL cannot be edited, or a sealed value moved between a URL and a password; write it in full")
	case clearText == setting.Mask, slices.Contains(credentials, setting.Mask), isURL && hasMaskedPath(clearText):
		return s.keep(clearText, isURL, path)
	case clearText == "", len(credentials) == 0:
		return given, nil
	}
	// Sealing is random, so an unchanged secret must keep its stored form.
	if former, found := s.former(path, next.maskedURL); found {
		if s.keys.blind && given.sealed == "" && !former.foreignTo(s.keys.namespace) {
			return former, nil
		}
		if formerText, err := s.keys.open(former.sealed); err == nil && formerText == clearText {
			return former, nil
		}
	}
	if s.keys.current(given.sealed) {
		return given, nil
	}
	var err error
	if next.sealed, err = s.keys.seal(clearText); err != nil && ambiguous {
		err = fmt.Errorf("%w; if its @ does not end a password, write that as %%40", err)
	}
	return next, err
}

func (s *sealer) compareConfigs() {
	at := configOutline()
	s.moved, s.lengths = movedSections(s.compared.view(s.formerConfig, at), s.compared.view(s.nextConfig, at)), map[string]int{}
	at.rewriteSecrets(s.nextConfig, func(_ bool, path string, value any) any {
		s.lengths[withoutIndex(path)]++
		return value
	})
}

// keep answers a mask with the stored secret.
func (s *sealer) keep(mask string, isURL bool, path string) (secret, error) {
	if !isURL {
		mask = ""
	}
	if s.moved == nil {
		s.compareConfigs()
	}
	former, found := s.former(path, mask)
	_, anyStored := s.stored[path]
	switch {
	case !found && !anyStored:
		return secret{}, errors.New("is masked, but no secret is stored for it; write the secret itself")
	case !found, s.moved[section(path)]:
		return secret{}, errors.New("is masked, but the address that it is sent to has changed; write the secret again")
	case !isURL && s.lengths[withoutIndex(path)] < len(s.listed[[2]string{withoutIndex(path), ""}]):
		return secret{}, errors.New("is masked in a list that has become shorter, so it is not clear which secret stays; write it again")
	}
	return former, nil
}

// former finds the stored secret of a place. A URL may have moved in its list.
func (s *sealer) former(path, maskedURL string) (secret, bool) {
	maskedURL = s.compared.url(maskedURL)
	if stored, found := s.stored[path]; found && s.compared.url(stored.maskedURL) == maskedURL {
		return stored, true
	}
	if alike := s.listed[[2]string{withoutIndex(path), maskedURL}]; maskedURL != "" && len(alike) > 0 {
		return alike[0], true
	}
	return secret{}, false
}

// movedSections finds the sections that send their secrets somewhere new.
// Leaving out or reordering some of a list's URLs does not.
func movedSections(former, next object) map[string]bool {
	before, after := addresses(former), addresses(next)
	moved := map[string]bool{}
	for path := range before {
		if after[path] == nil {
			moved[section(path)] = true
		}
	}
	for path, values := range after {
		for value := range values {
			if !before[path][value] {
				moved[section(path)] = true
			}
		}
	}
	return moved
}

// addresses maps each path that says where secrets go to the values there.
func addresses(config object) map[string]map[string]bool {
	found := map[string]map[string]bool{}
	add := func(path string, value any) {
		if found[path] == nil {
			found[path] = map[string]bool{}
		}
		found[path][string(encode(value))] = true
	}
	if factory, known := FindFactory(textAt(config, "factory.id")); known {
		add("brokerConfig", factory.ID)
	}
	configOutline().rewrite(config, "", func(at *outline, path string, value any) any {
		switch {
		case at.is(setting.KindURL):
			add(withoutIndex(path), maskValue(true, path, value))
		case at.address && value != false:
			add(withoutIndex(path), value)
		}
		return value
	})
	return found
}

// section is the part of a config whose secrets go to the same address.
func section(path string) string {
	first, _, _ := strings.Cut(path, ".")
	return first
}

func withoutIndex(path string) string {
	if list, _, found := strings.Cut(path, "["); found && strings.HasSuffix(path, "]") {
		return list
	}
	return path
}

func sortProblems(problems setting.Problems) {
	slices.SortStableFunc(problems, func(a, b setting.Problem) int { return strings.Compare(a.Path, b.Path) })
}
