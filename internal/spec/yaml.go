package spec

import (
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"github.com/pkg/errors"
)

const (
	// A file's weight is the length of its text with every alias written out, plus nodeWeight for each value.
	nodeWeight = 32
	maxWeight  = MaxFileBytes + nodeWeight*maxValues

	curlyQuotes = "“”„‘’‚«»"
)

func parseYAML(text string) (*node, error) {
	if err := guardText(text); err != nil {
		return nil, err
	}
	body, err := parseDocument(text)
	if err != nil {
		return nil, err
	}
	builder := treeBuilder{anchors: map[string]anchor{}}
	return builder.build(body)
}

func parseDocument(text string) (body ast.Node, err error) {
	defer func() {
		// Some malformed files make the library panic.
		if recover() != nil {
			body, err = nil, syntaxErrorf(position{}, "the file is not valid YAML: check its brackets, tags and anchors")
		}
	}()
	tokens, err := onlyDocument(lexer.Tokenize(text))
	if err != nil {
		return nil, err
	}
	if err := guardTokens(tokens); err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if failure, ok := errors.Cause(err).(yaml.Error); ok { //nolint:errorlint // the parser does not wrap
		return nil, explain(text, positionOf(failure.GetToken()), failure.GetMessage())
	}
	if err != nil {
		return nil, errors.WithStack(err)
	}
	return file.Docs[0].Body, nil
}

// onlyDocument drops directives, comments and the markers of empty documents.
func onlyDocument(tokens token.Tokens) (token.Tokens, error) {
	var kept token.Tokens
	ended, directiveLine := false, 0
	for _, tk := range tokens {
		switch {
		case tk.Type == token.CommentType || tk.Position.Line == directiveLine:
		case tk.Type == token.DirectiveType && len(kept) == 0:
			directiveLine = tk.Position.Line
		case tk.Type == token.DocumentHeaderType || tk.Type == token.DocumentEndType:
			ended = len(kept) > 0
		case ended:
			return nil, syntaxErrorf(positionOf(tk), "a second YAML document starts here: join the documents, or give each its own file")
		default:
			kept = append(kept, tk)
		}
	}
	if len(kept) == 0 {
		return nil, syntaxErrorf(position{}, "the file is empty")
	}
	return kept, nil
}

// explain puts the usual causes of a syntax error in place of the parser's account of it.
func explain(text string, at position, message string) error {
	number := 0
	for line := range strings.Lines(text) {
		if number++; number < at.line-1 || number > at.line+1 {
			continue
		}
		content := strings.TrimLeft(line, " \t\u00a0")
		indent := line[:len(line)-len(content)]
		switch {
		case strings.Contains(indent, "\t") && strings.Contains(message, "tab"),
			strings.Contains(indent, "\t") && number == at.line:
			return syntaxErrorf(position{number, 1}, "the line is indented with a tab, which YAML does not allow: use spaces")
		case strings.Contains(indent, "\u00a0"):
			return syntaxErrorf(position{number, 1}, "the line is indented with no-break spaces: use ordinary spaces")
		case strings.HasPrefix(content, "//") || strings.HasPrefix(content, "/*"):
			return syntaxErrorf(position{number, len(indent) + 1}, "comments start with #, not with %s", content[:2])
		case strings.ContainsAny(line, curlyQuotes) && number == at.line:
			return curlyQuoteError(at)
		}
	}
	if strings.Contains(message, "mapping value is not allowed") {
		message += `: check the indentation, and quote text that holds ": "`
	}
	return syntaxErrorf(at, "not valid YAML or JSON: %s", message)
}

func curlyQuoteError(at position) error {
	return syntaxErrorf(at, `curly (smart) quotes do not quote: use " or ', also around text that should start with a curly quote`)
}
