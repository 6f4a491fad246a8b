package spec

import (
	"cmp"
	"regexp"
	"sort"
	"strconv"
	"strings"
)

const (
	curlyQuotes  = "“”„‘’‚«»"
	noBreakSpace = "\u00a0"

	curlyQuoteAdvice   = `curly (smart) quotes do not quote: use " or ', also around text that should start with a curly quote`
	noBreakSpaceAdvice = "a no-break space (U+00A0) does not separate or indent: use an ordinary space"

	// maxSearched bounds the files that are parsed again to find the faulty line.
	maxSearched = 2 << 20
)

var parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// explain gives a parser's error its line and, where it is a usual one, its cause.
func explain(text string, failure error) error {
	parts := parserMessage.FindStringSubmatch(failure.Error())
	reported, _ := strconv.Atoi(parts[1]) // some errors have no line
	message, lines := parts[2], strings.SplitAfter(text, "\n")
	index := min(max(reported-1, 0), len(lines)-1)
	if strings.Contains(message, "max depth") {
		return tooDeep(position{index + 1, 1})
	}
	if len(text) <= maxSearched {
		index = faultyLine(lines, index, failure)
	}
	index = spoiltBy(lines, index)
	content := strings.TrimLeft(lines[index], " ")
	at := position{index + 1, len(lines[index]) - len(content) + 1}
	if advice := cmp.Or(lineAdvice(content, message), messageAdvice(message)); advice != "" {
		return syntaxErrorf(at, "%s", advice)
	}
	return syntaxErrorf(at, "not valid YAML or JSON (%s): check the indentation, commas and brackets, "+
		"and quote text that starts with punctuation", message)
}

// faultyLine finds the shortest start of the file that fails in the same way. The parser's own line is often
// that of the enclosing list, which may be thousands of lines earlier.
func faultyLine(lines []string, from int, failure error) int {
	return from + sort.Search(len(lines)-1-from, func(extra int) bool {
		_, err := parseDocuments(strings.Join(lines[:from+extra+1], ""))
		return err != nil && err.Error() == failure.Error()
	})
}

// spoiltBy steps back to a key with a no-break space after its colon, which reads as the start of a long text.
func spoiltBy(lines []string, index int) int {
	before := index - 1
	for before > 0 && strings.TrimSpace(lines[before]) == "" {
		before--
	}
	if before >= 0 && strings.Contains(lines[before], ":"+noBreakSpace) {
		return before
	}
	return index
}

func lineAdvice(content, message string) string {
	switch {
	case strings.HasPrefix(content, "\t") && !strings.Contains(message, "','"): // inside brackets tabs are allowed
		return "the line is indented with a tab, which YAML does not allow: use spaces"
	case strings.Contains(content, noBreakSpace):
		return noBreakSpaceAdvice
	case strings.ContainsAny(content, curlyQuotes):
		return curlyQuoteAdvice
	default:
		return foreignMarkup(content)
	}
}

func messageAdvice(message string) string {
	switch {
	case strings.Contains(message, "unknown anchor"):
		return "no anchor of this name comes before the alias: define it first, or quote text that starts with *"
	case strings.Contains(message, "escape"), strings.Contains(message, "hexdecimal"):
		return `a backslash in double quotes starts an escape: write \\, or use single quotes`
	case strings.Contains(message, "mapping values are not allowed"):
		return `a key cannot start here: check the indentation and the colon on the line before, and quote text that holds ": "`
	case strings.Contains(message, "end of stream"):
		return "a quote is not closed"
	default:
		return ""
	}
}

// startAdvice looks at the first line, which can spoil a later one by reading as the start of a long text.
func startAdvice(text string) (position, string) {
	content := strings.TrimLeft(text, " \t\n")
	first, _, _ := strings.Cut(content, "\n")
	return newCursor(text).moveTo(len(text) - len(content)), foreignMarkup(first)
}

func foreignMarkup(content string) string {
	switch content = strings.TrimSpace(content); {
	case strings.HasPrefix(content, "//"), strings.HasPrefix(content, "/*"):
		return "comments start with #, not with " + content[:2]
	case strings.HasPrefix(content, "```"):
		return "this is a Markdown code fence: remove the lines that start with ```"
	default:
		return ""
	}
}
