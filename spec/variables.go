package spec

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"subfleet/internal/setting"
)

const variableNamePattern = `[A-Za-z_][A-Za-z0-9_]*`

var (
	variableName = regexp.MustCompile(`^` + variableNamePattern + `$`)
	// variableUse also finds the escape $${, and a ${ that no name follows.
	variableUse = regexp.MustCompile(`\$\$\{|\$\{(` + variableNamePattern + `\})?`)
)

// ValidVariableName says whether ${name} is a use of a variable.
func ValidVariableName(name string) bool { return variableName.MatchString(name) }

func checkVariables(variables map[string]string) (problems setting.Problems) {
	for _, name := range sortedNames(variables) {
		if value := variables[name]; !ValidVariableName(name) {
			problems.Add("variables", "%q is not a name of letters, digits and _", setting.Shorten(name))
		} else if !utf8.ValidString(value) || strings.ContainsRune(value, 0) {
			problems.Add("variables."+name, "must be UTF-8 text with no NUL")
		}
	}
	return problems
}

// filledScalar reads a scalar with its variables filled in. The result is text,
// unless the setting takes only a number or a truth. It is never null.
func (r *fileReader) filledScalar(node *yaml.Node, at *outline) (any, error) {
	value, err := scalar(node, at)
	text, isText := value.(string)
	if !isText || len(r.variables) == 0 || !strings.Contains(text, "${") {
		return value, err
	}
	if text, err = r.fill(text); err != nil || !r.spend(&yaml.Node{Value: text, Line: node.Line}) {
		return nil, err
	}
	if at.is(setting.KindInteger) || at.is(setting.KindNumber) || at.is(setting.KindBool) {
		return scalar(&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}, at)
	}
	return text, nil
}

// fill does not look for variables in what it has filled in.
func (r *fileReader) fill(text string) (filled string, err error) {
	size := 0
	filled = variableUse.ReplaceAllStringFunc(text, func(use string) string {
		name := strings.Trim(use, "${}")
		value, given := r.variables[name]
		switch size += len(value); {
		case use == "$${":
			return "${"
		case name == "":
			err = errors.New("has a ${ that no name and } follow; write $${ for the two characters themselves")
		case !given:
			err = fmt.Errorf("uses the variable %s, which has no value; give it one with --var or --var-file", setting.Shorten(name))
		case size > MaxDocumentBytes:
			err = fmt.Errorf("is larger than %s once its variables are filled in", setting.ByteSize(MaxDocumentBytes))
		default:
			return value
		}
		return ""
	})
	return filled, err
}
