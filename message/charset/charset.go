// Package charset shows, writes and searches text in the character set that a
// message declares. An empty name stands for none.
package charset

import (
	"fmt"
	"mime"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
	"golang.org/x/text/encoding/unicode"
)

// Of returns the character set that a content type names.
func Of(contentType string) string {
	// A content type that is malformed declares nothing.
	_, parameters, _ := mime.ParseMediaType(contentType)
	return parameters["charset"]
}

// find returns nil for UTF-8, and for a name that IANA does not list.
func find(name string) encoding.Encoding {
	found, err := ianaindex.IANA.Encoding(name)
	if err != nil || found == unicode.UTF8 {
		return nil
	}
	return found
}

// Decode reads data that is text in a character set other than UTF-8. With cut,
// its last character may be incomplete.
func Decode(name string, data []byte, cut bool) (text string, isText bool) {
	set := find(name)
	if set == nil {
		return "", false
	}
	text, err := set.NewDecoder().String(string(data))
	// The library puts U+FFFD for bytes that mean nothing, and reports no error.
	if cut {
		text = strings.TrimRight(text, "\uFFFD")
	}
	return text, err == nil && !strings.Contains(text, "\uFFFD")
}

// Encode writes text in a character set, or in UTF-8 if none is known by that name.
func Encode(name, text string) ([]byte, error) {
	set := find(name)
	if set == nil {
		return []byte(text), nil
	}
	data, err := set.NewEncoder().String(text)
	if err != nil {
		return nil, fmt.Errorf("holds a character that %.40s does not have", name)
	}
	return []byte(data), nil
}

// Spellings returns the bytes of a piece of text in each character set that has
// it and writes it otherwise than UTF-8 does, by the set's usual names in lower case.
func Spellings(text string) map[string][]byte {
	spellings := map[string][]byte{}
	sets := slices.Concat(charmap.All, japanese.All, korean.All, simplifiedchinese.All, traditionalchinese.All,
		[]encoding.Encoding{unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)})
	for _, set := range sets {
		data, err := set.NewEncoder().String(text)
		if err != nil || data == text {
			continue
		}
		for _, index := range []*ianaindex.Index{ianaindex.IANA, ianaindex.MIME} {
			if name, err := index.Name(set); err == nil {
				spellings[strings.ToLower(name)] = []byte(data)
			}
		}
	}
	// Windows and .NET, which most UTF-16 comes from, put the low byte first.
	spellings["utf-16"] = spellings["utf-16le"]
	return spellings
}
