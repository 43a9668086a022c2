package spec

import "cmp"

// Someone who may not read a secret must not be able to test a guess of it with a
// dry run. A URL's path or a private setting can hold a secret too, so such a run overlooks them.

// comparison says how much of their URLs two documents are compared by.
type comparison struct{ hostsOnly bool }

func (k *Keyring) comparison() comparison { return comparison{hostsOnly: k != nil && k.blind} }

// url is the part of a masked URL that counts.
func (c comparison) url(masked string) string {
	if c.hostsOnly {
		return HostsOnly.URL(masked)
	}
	return masked
}

// view returns value, or a copy of it without what does not count.
func (c comparison) view(value object, at *outline) object {
	if !c.hostsOnly {
		return value
	}
	value = clone(value)
	hidePrivate(value, "")
	at.rewriteSecrets(value, func(isURL bool, _ string, value any) any {
		if found, err := parseSecret(value); err == nil && isURL && found.file == "" {
			return c.url(cmp.Or(found.maskedURL, found.text))
		}
		return value
	})
	return value
}

func (c comparison) differences(before, after object, at *outline, path string) []Difference {
	return differences(c.view(before, at), c.view(after, at), at, path)
}
