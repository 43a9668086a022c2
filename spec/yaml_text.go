package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"subfleet/internal/setting"
)

// onlyJSON finds what JSON allows in a string and YAML reads otherwise: a
// surrogate pair, or an unescaped control character or line separator. It takes
// an escaped backslash too, so as not to begin in the middle of one.
var onlyJSON = regexp.MustCompile(`\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|[\x{7f}-\x{9f}\x{2028}\x{2029}\x{fffe}\x{ffff}]`)

// asYAML respells those few things if data is JSON.
func asYAML(data []byte) []byte {
	if !json.Valid(bytes.TrimPrefix(data, []byte("\uFEFF"))) {
		return data
	}
	return onlyJSON.ReplaceAllFunc(data, func(found []byte) []byte {
		var character string
		if err := json.Unmarshal([]byte(`"`+string(found)+`"`), &character); err != nil {
			return found
		}
		return []byte(strings.Trim(strconv.QuoteToASCII(character), `"`))
	})
}

// mostValues estimates the keys and values from what separates them, before the
// parser spends 200 bytes on each.
func mostValues(data []byte) (count int) {
	for _, separator := range []string{"\n", ",", "- ", ": ", "? ", "[", "{"} {
		count += bytes.Count(data, []byte(separator))
	}
	return count
}

func malformedYAML(err error, data []byte) setting.Problems {
	if fault, known := errors.AsType[*yaml.LoadError](err); known {
		cause := strings.TrimSpace(fault.Message + " " + fault.ContextMsg)
		// The name may be a password that begins with a star.
		if strings.HasPrefix(cause, "unknown anchor") {
			cause = "an alias names no anchor; text that begins with * needs quotes"
		}
		return setting.Problems{{Line: fault.Mark.Line, Cause: "malformed YAML: " + cause + syntaxHint(data, fault.Mark.Line)}}
	}
	return problem("", "malformed YAML: %s", err)
}

// slips are causes that the parser does not name, and that are hard to see.
var slips = []struct {
	sign   *regexp.Regexp
	remedy string
}{
	{regexp.MustCompile(`(?m)^ *\t`), "indent with spaces, not tabs"},
	{regexp.MustCompile("\u00A0"), "replace the no-break space on this line or the one before"},
	{regexp.MustCompile("(?m)^```"), "remove the Markdown fence"},
	{regexp.MustCompile(`(?m)^\s*(//|/\*)`), "a comment begins with #"},
	{regexp.MustCompile(`\A(subscribers|configurations): +- [^\n]*\z`), "its line breaks are gone: send it with curl --data-binary, not -d"},
}

func syntaxHint(data []byte, line int) string {
	var near []byte
	for text := range bytes.Lines(data) {
		if line--; line == 0 || line == 1 {
			near = append(near, text...)
		}
	}
	for _, slip := range slips {
		if slip.sign.Match(near) {
			return "; " + slip.remedy
		}
	}
	return ""
}
