package setting

import "regexp"

var placeholder = regexp.MustCompile(`\$\{[^{}]+\}`)

// HasPlaceholder reports whether text holds something like ${NAME}, which its
// author expects to be filled in.
func HasPlaceholder(text string) bool { return placeholder.MatchString(text) }

// IsPlaceholder reports whether text is ${NAME} and nothing else. It is for
// passwords, in which any characters may stand by chance.
func IsPlaceholder(text string) bool { return text != "" && placeholder.FindString(text) == text }

// UnfilledPlaceholder is the cause of a problem that those two have found.
const UnfilledPlaceholder = "holds ${...}, which would be sent as it is; fill it in with subfleet import --var, or write {secret: NAME}"
