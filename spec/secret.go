package spec

import (
	"encoding/base64"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"subfleet/internal/setting"
)

// secret is a value at a place that may hold one. It is written as text, as
// {secret: NAME}, or as {sealed: ...}, where a URL also keeps its masked form.
type secret struct {
	text, file, sealed, maskedURL string
}

const secretNamePattern = `^[A-Za-z0-9_][A-Za-z0-9._-]{0,199}$`

var secretName = regexp.MustCompile(secretNamePattern)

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
		if !secretName.MatchString(s.file) {
			return secret{}, errors.New("a secret's name is that of a file directly in the workers' --secrets-dir: letters, digits, _, . and -, not beginning with . or -")
		}
	case s.sealed != "" && (len(members) == 1 || len(members) == 2 && s.maskedURL != ""):
	default:
		return secret{}, errors.New("must be text or {secret: NAME}")
	}
	return s, nil
}

func (s secret) value() any {
	switch {
	case s.file != "":
		return object{"secret": s.file}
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
		return s.maskedURL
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

// clearTexts gathers secrets in each form in which a library might quote them.
type clearTexts []string

func (c *clearTexts) add(text string) {
	quoted, asJSON := strconv.Quote(text), string(encode(text))
	*c = append(*c, text, quoted[1:len(quoted)-1], asJSON[1:len(asJSON)-1],
		url.QueryEscape(text), url.PathEscape(text), url.User(text).String(), base64.StdEncoding.EncodeToString([]byte(text)))
}

// addValue takes a secret or URL. One from a file is secret as a whole, as a
// webhook's is.
func (c *clearTexts) addValue(text string, isURL, fromFile bool) {
	if !isURL {
		c.add(text)
		if _, token, hasScheme := strings.Cut(text, " "); hasScheme && len(token) >= leastPart {
			c.add(token)
		}
		return
	}
	for _, credential := range setting.URL(text).Credentials() {
		c.add(credential)
		if unescaped, err := url.PathUnescape(credential); err == nil {
			c.add(unescaped)
		}
	}
	if fromFile {
		c.add(text)
		if parsed, err := url.Parse(text); err == nil && len(parsed.RequestURI()) >= leastPart {
			c.add(parsed.RequestURI())
		}
	}
}

// leastPart keeps a short piece of a secret, such as the path "/", from being
// cut out of every message.
const leastPart = 8

// sorted puts the longest first, so that none is left half replaced.
func (c clearTexts) sorted() []string {
	texts := slices.DeleteFunc(slices.Clone(c), func(text string) bool { return text == "" })
	slices.SortFunc(texts, func(a, b string) int {
		if len(a) != len(b) {
			return len(b) - len(a)
		}
		return strings.Compare(a, b)
	})
	return slices.Compact(texts)
}

// scrub guards against a Checker that quotes a secret. It spares the shortest,
// which would take letters out of ordinary words.
func (c clearTexts) scrub(problems setting.Problems) setting.Problems {
	if len(problems) == 0 {
		return nil
	}
	var pairs []string
	for _, text := range c.sorted() {
		if len(text) > 3 {
			pairs = append(pairs, text, setting.Mask)
		}
	}
	replacer := strings.NewReplacer(pairs...)
	for i := range problems {
		problems[i].Cause = replacer.Replace(problems[i].Cause)
	}
	return problems
}
