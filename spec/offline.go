package spec

import (
	"encoding/base64"
	"slices"
)

// CheckOffline finds the faults that show without a fleet. It takes sealed values
// on trust, and knows only the configurations that the file holds. A subscriber
// that references a shared one is checked only in its own settings. Its error
// is a setting.Problems.
func (f *File) CheckOffline() error {
	// Nothing that this key seals is kept.
	keys, err := NewKeyring([]string{base64.StdEncoding.EncodeToString(make([]byte, keyBytes))})
	if err != nil {
		return err
	}
	keys.offline = true
	problems, configurations := slices.Clone(f.Problems), map[string]*Configuration{}
	for _, entry := range f.Configurations {
		accepted, invalid := entry.Value.Accept(nil, keys)
		if len(invalid) > 0 {
			accepted = nil
		}
		configurations[entry.Value.ID], problems = accepted, append(problems, entry.Locate(invalid)...)
	}
	for _, entry := range f.Subscribers {
		if len(problems) >= MaxProblems {
			break
		}
		for i, fullID := range entry.Value.References {
			if _, held := configurations[fullID]; !held && entry.Value.ofDefault[i] {
				configurations[fullID] = nil
			}
		}
		_, invalid := entry.Value.Accept(AcceptOptions{Configurations: configurations, Keys: keys})
		problems = append(problems, entry.Locate(invalid)...)
	}
	SortProblems(problems)
	return problems.Err()
}
