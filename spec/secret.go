package spec

import (
	"encoding/json"
	"errors"
	"regexp"

	"subfleet/internal/setting"
)

// secret is a value at a place that may hold one. It is written as text, as
// {secret: NAME}, or as {sealed: ...}, where a URL also keeps its masked form.
// A deduced config has {shared: ...} for a URL that its namespace may use but not read.
type secret struct {
	text, file, sealed, maskedURL string
}

const secretNamePattern = `^[A-Za-z0-9_][A-Za-z0-9._-]{0,199}$`

var (
	secretName = regexp.MustCompile(secretNamePattern)

	errSecretName = errors.New("a secret's name is that of a file directly in the workers' --secrets-dir, or in its namespace's folder there: " +
		"letters, digits, _, . and -, not beginning with . or -")
)

func parseSecret(value any) (secret, error) {
	if text, isText := value.(string); isText {
		return secret{text: text}, nil
	}
	members, isObject := value.(object)
	if !isObject {
		return secret{}, setting.Mismatch("text or {secret: NAME}", value)
	}
	s := secret{file: textAt(members, "secret"), sealed: textAt(members, "sealed"), maskedURL: textAt(members, "url")}
	switch {
	case members["secret"] != nil && len(members) == 1:
		if namespace, name := SplitFullID(s.file); !ValidNamespace(namespace) || !secretName.MatchString(name) {
			return secret{}, errSecretName
		}
	case textAt(members, "shared") != "" && s.maskedURL != "" && len(members) == 2:
		s.text = textAt(members, "shared")
	case s.sealed != "" && (len(members) == 1 || len(members) == 2 && s.maskedURL != ""):
	default:
		return secret{}, errors.New("must be text or {secret: NAME}")
	}
	return s, nil
}

func (s secret) isSharedURL() bool { return s.text != "" && s.maskedURL != "" }

func (s secret) value() any {
	switch {
	case s.file != "":
		return object{"secret": s.file}
	case s.isSharedURL():
		return object{"shared": s.text, "url": s.maskedURL}
	case s.maskedURL != "":
		return object{"sealed": s.sealed, "url": s.maskedURL}
	case s.sealed != "":
		return object{"sealed": s.sealed}
	}
	return s.text
}

// maskValue returns what a read shows at a place that may hold a secret.
func maskValue(isURL bool, _ string, value any) any {
	s, err := parseSecret(value)
	switch {
	case err != nil:
		return setting.Mask
	case s.file != "":
		return value
	case s.maskedURL != "":
		// An older release may have masked less of it.
		return setting.URL(s.maskedURL).String()
	case s.sealed != "", s.text != "" && !isURL:
		return setting.Mask
	}
	return setting.URL(s.text).String()
}

func masked(document object, at *outline) object {
	shown := clone(document)
	at.rewriteSecrets(shown, maskValue)
	return shown
}

// scrubbed guards against a Checker that quotes a secret.
func scrubbed(problems setting.Problems, scrubber setting.Scrubber) setting.Problems {
	for i := range problems {
		problems[i].Cause = scrubber.Scrub(problems[i].Cause)
	}
	return problems
}

// BrokerReadsFiles says whether a deduced config takes a setting of its broker from a secret file.
func BrokerReadsFiles(config json.RawMessage) (reads bool) {
	values, _ := normaliseStored(config) // Load reports one that cannot be read.
	visitSecrets(values, func(_ bool, path string, found secret) {
		reads = reads || found.file != "" && section(path) == "brokerConfig"
	})
	return reads
}
