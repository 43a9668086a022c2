package setting

import (
	"time"
)

// Mask stands for a secret wherever one would be shown.
const Mask = "********"

// Secret is a password, token, private key or header value. Users write it as
// text or as {secret: NAME}. By the time a driver or handler connects it holds
// the clear text, which string(secret) gives and printing does not.
type Secret string

func (Secret) String() string { return Mask }

// URL is an address whose credentials, if it has any, are secret.
// string(url) gives all of it, and printing hides the credentials.
type URL string

// Duration is written like "200ms" or "1m30s".
type Duration time.Duration

// Std converts the setting for use with package time.
func (d Duration) Std() time.Duration { return time.Duration(d) }

// ByteSize is written as a number of bytes, or like "512KiB".
type ByteSize int64
