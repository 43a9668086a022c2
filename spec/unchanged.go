package spec

import (
	"slices"

	"subfleet/internal/setting"
)

// SameAs reports whether s is written just as the stored subscriber former is, so
// that an import need not check and seal it again. It may say no when in doubt.
func (s *Subscriber) SameAs(former *Subscriber, keys *Keyring) bool {
	keys = keys.in(NamespaceOf(s.ID))
	return len(s.problems) == 0 && !keys.blind && s.document["replicas"] == former.document["replicas"] && s.PlacedAs(former) &&
		sameAsStored(s.config(), former.config(), configOutline(), keys)
}

func sameAsStored(given, stored any, at *outline, keys *Keyring) bool {
	if given != nil && at.holdsSecret(given) {
		return sameSecret(given, stored, at.is(setting.KindURL) && !at.is(setting.KindSecret), keys)
	}
	switch given := given.(type) {
	case object:
		members, isObject := stored.(object)
		for name := range given {
			if member, has := members[name]; !has || !sameAsStored(given[name], member, at.field(name), keys) {
				return false
			}
		}
		return isObject && len(members) == len(given)
	case []any:
		items, isList := stored.([]any)
		return isList && slices.EqualFunc(given, items, func(a, b any) bool { return sameAsStored(a, b, at.items(), keys) })
	}
	return given == stored
}

// sameSecret says no to what an older release left in clear or masked too little of.
func sameSecret(givenValue, storedValue any, isURL bool, keys *Keyring) bool {
	given, givenErr := parseSecret(givenValue)
	stored, storedErr := parseSecret(storedValue)
	switch {
	case givenErr != nil || storedErr != nil || stored.maskedURL != setting.URL(stored.maskedURL).String():
		return false
	case given.text == "":
		return given == stored
	case stored.sealed == "":
		return given == stored && isURL && len(setting.URL(given.text).Credentials()) == 0
	}
	clearText, err := keys.open(stored.sealed)
	return err == nil && clearText == given.text
}
