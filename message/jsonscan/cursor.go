package jsonscan

// Cursor walks over the parts of an object or array that Check accepted,
// without keeping them.
type Cursor struct {
	text []byte
	next int
}

// Walk returns a cursor before the first part. The text has no space around it.
func Walk(text []byte) Cursor { return Cursor{text: text, next: skipSpace(text, 1)} }

// More reports whether a part is left.
func (c *Cursor) More() bool { return c.next < len(c.text)-1 }

// Next returns the next part.
func (c *Cursor) Next() (part Part) {
	i := c.next
	if c.text[0] == '{' {
		part.Name = ValueAt(c.text, i)
		i = skipSpace(c.text, skipSpace(c.text, int(part.Name.End))+1)
	}
	part.Value = ValueAt(c.text, i)
	c.next = skipSpace(c.text, skipSpace(c.text, int(part.Value.End))+1)
	return part
}

// ValueAt returns the span of the value that begins at start, in checked text.
func ValueAt(text []byte, start int) Span {
	s := scanner{text: text}
	end, _ := s.value(start, 0)
	return Span{uint32(start), uint32(end)}
}

// AppendCompact appends checked text without the white space between its tokens.
func AppendCompact(dst, text []byte) []byte {
	start := 0
	for i := 0; i < len(text); {
		switch {
		case text[i] == '"':
			i, _ = scanString(text, i)
		case isSpace(text[i]):
			dst = append(dst, text[start:i]...)
			i = skipSpace(text, i)
			start = i
		default:
			i++
		}
	}
	return append(dst, text[start:]...)
}
