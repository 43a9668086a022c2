package setting

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
)

// ParseHTTP parses an http or https URL. Its error quotes nothing of the URL.
func (u URL) ParseHTTP() (*url.URL, error) {
	parsed, err := url.Parse(string(u))
	// An @ after a # that follows the host is the end of a password with a # in it.
	if err != nil || parsed.Path == "" && parsed.RawQuery == "" && strings.Contains(parsed.Fragment, "@") {
		return nil, errors.New("is not a valid URL; percent-encode any special character in it")
	}
	if parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
		return nil, errors.New("must begin with http:// or https:// and a host")
	}
	if port, err := strconv.ParseUint(parsed.Port(), 10, 16); parsed.Port() != "" && (err != nil || port == 0) {
		return nil, errors.New("must have a port from 1 to 65535")
	}
	return parsed, nil
}
