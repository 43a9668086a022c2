package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"subfleet/drivers"
	"subfleet/internal/setting"
)

// Secrets is how a worker comes by the clear text of secrets.
type Secrets struct {
	Keys *Keyring
	// File reads a file of the secrets folder. The name is one path element, or a namespace and one.
	File func(name string) (string, error)
}

// Load readies a deduced config to run. Its error is a drivers.Error, which is
// fatal unless the fault lies with a secret's file or key.
func Load(config json.RawMessage, secrets Secrets) (*Plan, error) {
	stored, err := readStored(config)
	if err != nil {
		return nil, drivers.Fatalf(drivers.CodeInvalidTopic, "%w", err)
	}
	merged, problems := normalise(stored)
	opened := reveal(merged.values, secrets)
	if len(opened.unreadable) > 0 {
		return nil, drivers.Errorf(drivers.CodeInvalidConnection, "reading a secret: %w", opened.unreadable)
	}
	plan, invalid := decodePlan(merged.values)
	if problems = scrubbed(slices.Concat(problems, opened.malformed, invalid), opened.scrubber); len(problems) > 0 {
		code := errorCode(problems[0].Path)
		fatal := len(without(problems, opened.files)) > 0
		return nil, &drivers.Error{Code: code, Fatal: fatal, Err: fmt.Errorf("the settings are not valid: %w", merged.respell(problems, stored))}
	}
	plan.Secrets = opened.scrubber
	return plan, nil
}

func errorCode(path string) int {
	switch {
	case section(path) == "factory":
		return drivers.CodeUnknownFactory
	case section(path) == "decoder", section(path) == "keyDecoder":
		return drivers.CodeUnknownMapper
	case strings.HasPrefix(path, "brokerConfig.brokerConnection"):
		return drivers.CodeInvalidConnection
	}
	return drivers.CodeInvalidTopic
}

// revealed is what came of putting clear text in the place of secrets.
type revealed struct {
	scrubber setting.Scrubber
	needs    []Need
	// files are the paths of secrets that come from files.
	files []string
	// A mask stands where a secret is malformed or unreadable.
	malformed, unreadable setting.Problems
}

func reveal(config object, secrets Secrets) (r revealed) {
	var clearTexts []string
	configOutline().rewriteSecrets(config, func(isURL bool, path string, value any) any {
		found, err := parseSecret(value)
		if err != nil {
			r.malformed.Add(path, "%s", err)
			return setting.Mask
		}
		switch {
		case found.file != "":
			name := FullID(SplitFullID(found.file))
			r.files, r.needs = append(r.files, path), append(r.needs, NeedSecret+name)
			found.text, err = secrets.read(name)
		case found.sealed != "":
			r.needs = append(r.needs, NeedKey+splitSealed(found.sealed).keyID)
			found.text, err = secrets.Keys.open(found.sealed)
		}
		if err != nil {
			r.unreadable.Add(path, "%s", err)
			return setting.Mask
		}
		var own setting.Scrubber
		if isURL {
			own.AddURL(setting.URL(found.text))
		}
		// A URL from a file is secret as a whole.
		if !isURL || found.file != "" {
			own.AddSecret(setting.Secret(found.text))
		}
		clearTexts = append(clearTexts, own...)
		return found.text
	})
	r.scrubber.Add(clearTexts...)
	sortProblems(r.malformed)
	sortProblems(r.unreadable)
	return r
}

var errNoSecretsDir = errors.New("comes from a file, but this worker has no --secrets-dir")

func (s Secrets) read(name string) (string, error) {
	if s.File == nil {
		return "", errNoSecretsDir
	}
	text, err := s.File(name)
	if err != nil {
		return "", fmt.Errorf("the file %s: %w", name, err)
	}
	// Editors add these, and no secret means them.
	if text = strings.TrimRight(strings.TrimPrefix(text, "\uFEFF"), "\r\n"); text == "" {
		return "", fmt.Errorf("the file %s is empty", name)
	}
	return text, nil
}

// without leaves out the problems of the values at paths, and of their lists.
func without(problems setting.Problems, paths []string) setting.Problems {
	excused := map[string]bool{}
	for _, path := range paths {
		excused[path], excused[withoutIndex(path)] = true, true
	}
	return slices.DeleteFunc(slices.Clone(problems), func(p setting.Problem) bool { return excused[p.Path] })
}

// checkRevealed runs check on a copy of config that holds all the clear text
// that an API node can have, and judges nothing that it cannot read.
func checkRevealed(config object, keys *Keyring, check func(object) setting.Problems) ([]Need, setting.Problems) {
	config = clone(config)
	if keys.blind {
		// Even the scrubbing of a secret from an error would confirm a guess.
		keys = nil
	}
	opened := reveal(config, Secrets{Keys: keys})
	var hidden []string
	for _, p := range slices.Concat(opened.malformed, opened.unreadable) {
		hidden = append(hidden, p.Path)
	}
	replaceUnreadableURLs(config, hidden)
	return opened.needs, append(opened.malformed, scrubbed(without(check(config), hidden), opened.scrubber)...)
}

// replaceUnreadableURLs spares Checkers the URLs that cannot be read, as one fault would keep
// them from looking for others. A lone URL is an HTTP one, and a broker's list
// may be empty.
func replaceUnreadableURLs(config object, hidden []string) {
	if len(hidden) == 0 {
		return
	}
	var lists []string
	configOutline().rewriteSecrets(config, func(isURL bool, path string, value any) any {
		if !isURL || value != setting.Mask {
			return value
		}
		if list := withoutIndex(path); list != path {
			lists = append(lists, list)
			return value
		}
		return "https://secret.invalid"
	})
	slices.Sort(lists)
	for _, list := range slices.Compact(lists) {
		items, _ := take(config, list).([]any)
		overlay(config, nested(list, slices.DeleteFunc(items, func(item any) bool { return item == setting.Mask })), configOutline())
	}
}

// CheckPosition says whether the subscriber with this deduced config can be
// moved to a position. The error is a setting.Problems.
func CheckPosition(config json.RawMessage, position string, keys *Keyring) error {
	merged, err := normaliseStored(config)
	if err != nil {
		return problem("", "%s", err)
	}
	factory, known := FindFactory(textAt(merged, "factory.id"))
	if !known {
		return problem("", "this release does not know the subscriber's broker")
	}
	reveal(merged, Secrets{Keys: keys})
	broker := factory.NewConfig()
	// It was checked when it was stored; only a masked URL can be at fault now.
	_ = setting.DecodeValue(merged["brokerConfig"], broker)
	seeker, seeks := broker.(drivers.Seeker)
	switch {
	case !seeks || !factory.Capabilities.Seek:
		return problem("", "%s keeps no log to seek in", factory.Title)
	case position == "":
		return problem("position", "is required: earliest, latest, a time such as 2026-01-31T08:00:00Z, or a position in the broker's own form")
	case len(position) > MaxDocumentBytes || !utf8.ValidString(position) || strings.ContainsRune(position, 0):
		return problem("position", "must be text of at most %d bytes", MaxDocumentBytes)
	case drivers.Position(position).InFuture():
		return problem("position", "%s lies in the future; check its time zone, or seek to latest to pass over all that is waiting", position)
	case drivers.Position(position).Portable():
		return nil
	}
	if err := seeker.CheckPosition(position); err != nil {
		return problem("position", "%s", err)
	}
	return nil
}
