package jsonout

import (
	"bytes"
	"cmp"
	"slices"

	"subfleet/message"
	"subfleet/message/jsonscan"
)

// sorter finds the repeated keys of maps once they are written, which spares the
// readers a second pass over their input.
type sorter struct {
	// members holds those of every object that is still open.
	members []member
	text    []byte
	marks   []message.Mark
}

// member is a range of the text, with its comma, and the first of its marks.
type member struct{ start, end, firstMark uint32 }

// Members stands for the members of one object.
type Members int

// BeginMembers follows Open for an object whose names may repeat.
func (w *Writer) BeginMembers() Members { return Members(len(w.sorter.members)) }

// BeginMember comes before a member's name.
func (w *Writer) BeginMember() int {
	w.sorter.members = append(w.sorter.members, member{start: uint32(len(w.Text)), firstMark: uint32(len(w.marks))})
	return len(w.sorter.members) - 1
}

// EndMember comes after a member's value, and takes what BeginMember returned.
func (w *Writer) EndMember(index int) {
	w.Comma()
	w.sorter.members[index].end = uint32(len(w.Text))
}

// EndMembers comes before Close. Of the members with one name, only the last stays.
func (w *Writer) EndMembers(of Members) {
	members := w.sorter.members[of:]
	w.sorter.members = w.sorter.members[:of]
	if !w.OK() || len(members) < 2 {
		return
	}
	first := members[0]
	slices.SortFunc(members, func(a, b member) int {
		return cmp.Or(bytes.Compare(w.nameOf(a), w.nameOf(b)), cmp.Compare(b.start, a.start))
	})
	if kept := slices.CompactFunc(members, func(a, b member) bool { return bytes.Equal(w.nameOf(a), w.nameOf(b)) }); len(kept) < len(members) {
		slices.SortFunc(kept, func(a, b member) int { return cmp.Compare(a.start, b.start) })
		w.rewrite(first, kept)
	}
}

func (w *Writer) nameOf(m member) []byte {
	quoted := jsonscan.ValueAt(w.Text, int(m.start)).Of(w.Text)
	return quoted[1 : len(quoted)-1]
}

// rewrite replaces everything from the first member on with those that are listed.
func (w *Writer) rewrite(first member, members []member) {
	s := &w.sorter
	s.text, s.marks = append(s.text[:0], w.Text[first.start:]...), append(s.marks[:0], w.marks[first.firstMark:]...)
	w.Text, w.marks = w.Text[:first.start], w.marks[:first.firstMark]
	for _, m := range members {
		for _, mark := range s.marks[m.firstMark-first.firstMark:] {
			if mark.At >= m.end {
				break
			}
			mark.At += uint32(len(w.Text)) - m.start
			w.marks = append(w.marks, mark)
		}
		w.Text = append(w.Text, s.text[m.start-first.start:m.end-first.start]...)
	}
}
