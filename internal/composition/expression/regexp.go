package expression

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types/ref"
)

// stepsPerUnit is how often, for one unit, an instruction of a pattern is tried on a byte.
const stepsPerUnit = 8

// priceMatch allows for every instruction of the pattern to be tried on every byte.
func priceMatch(m *Meter, args []ref.Val) {
	instructions := chargePattern(m, textOrEmpty(args[1]))
	m.charge(instructions * length(args[0]) / stepsPerUnit)
}

// priceFindAll makes the searches on trial, and charges for what they read. Each can read to the end of the text
// before it settles for a short match, but few do, so the worst case would be no fair price.
func priceFindAll(m *Meter, args []ref.Val) {
	text, pattern := textOrEmpty(args[0]), textOrEmpty(args[1])
	before := m.spent
	instructions := chargePattern(m, pattern)
	m.charge(2 * (m.spent - before)) // It is compiled twice more here.
	if instructions == 0 || m.Exhausted() {
		return
	}
	search, err := regexp.Compile(pattern)
	// Later searches start a character early, which ^ and \b look at.
	later, laterErr := regexp.Compile("(?s:.)(?:" + pattern + ")")
	if err != nil || laterErr != nil {
		m.charge(instructions * length(args[0]) / stepsPerUnit * length(args[0]))
		return
	}
	for position, early := 0, 0; position <= len(text) && !m.Exhausted(); search = later {
		m.charge(5)
		reader := &meteredReader{strings.NewReader(text[position-early:]), m, 1 + instructions/stepsPerUnit}
		match := search.FindReaderIndex(reader)
		if match == nil {
			return
		}
		if end := position - early + match[1]; end > position {
			position = end
		} else if _, width := utf8.DecodeRuneInString(text[position:]); width > 0 {
			position += width
		} else {
			return
		}
		_, early = utf8.DecodeLastRuneInString(text[:position])
	}
}

// meteredReader charges for each character, and ends at the limit.
type meteredReader struct {
	text  *strings.Reader
	meter *Meter
	rate  uint64
}

func (r *meteredReader) ReadRune() (rune, int, error) {
	r.meter.charge(r.rate)
	if r.meter.Exhausted() {
		return 0, 0, errCost
	}
	return r.text.ReadRune()
}

// foldsCase finds what may be the flag i.
var foldsCase = regexp.MustCompile(`\(\?[msU]*i`)

// chargePattern charges for compiling a pattern. It returns the number of instructions, or 0 if it got no further.
func chargePattern(m *Meter, pattern string) uint64 {
	count := func(s string) uint64 { return uint64(strings.Count(pattern, s)) }
	m.charge(30 + 4*uint64(len(pattern)) + 2000*(count(`\p`)+count(`\P`)))
	if !m.Exhausted() && foldsCase.MatchString(pattern) {
		m.charge(100 * (count(`\`) + count("[:")))
		for _, end := range strings.Split(pattern, "-")[1:] {
			m.charge(foldCost(end))
		}
	}
	if m.Exhausted() {
		return 0
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return 0 // The function reports it.
	}
	size := measurePattern(tree)
	// The compiler's search for a one-pass form is cubic in the branches, and gives up on large programs.
	branches := min(size.branches, 500)
	m.charge(3*size.instructions + size.ranges/4 + branches*branches*branches/50)
	return size.instructions
}

// foldCost is that of a range whose end is written at the start of the text. The parser folds one character at a time.
func foldCost(text string) uint64 {
	const lastWithCase = 125_000
	if strings.HasPrefix(text, `\x{`) {
		return lastWithCase
	}
	end, _ := utf8.DecodeRuneInString(text + " ")
	return uint64(min(end, lastWithCase))
}

type patternSize struct {
	// instructions and ranges, which are those of character classes, count each repetition. branches does not.
	instructions, ranges, branches uint64
}

func measurePattern(tree *syntax.Regexp) patternSize {
	size := patternSize{instructions: 1}
	for _, sub := range tree.Sub {
		inner := measurePattern(sub)
		size.instructions += inner.instructions
		size.ranges += inner.ranges
		size.branches += inner.branches
	}
	switch tree.Op {
	case syntax.OpLiteral:
		size.instructions = uint64(len(tree.Rune))
	case syntax.OpCharClass:
		size.ranges = uint64(len(tree.Rune) / 2)
	case syntax.OpStar, syntax.OpPlus, syntax.OpQuest, syntax.OpAlternate:
		size.branches++
	case syntax.OpRepeat:
		times := uint64(max(tree.Min, tree.Max, 1))
		size.instructions *= times
		size.ranges *= times
		size.branches++
	}
	return size
}

// checkPatterns bounds the work on those literal patterns that are compiled with the program, where no meter runs.
func checkPatterns(tree *ast.AST) error {
	m := Meter{Limit: 2_000_000}
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(node ast.Expr) {
		if call := node.AsCall(); call.FunctionName() == "find" || call.FunctionName() == "findAll" {
			chargePattern(&m, textOrEmpty(call.Args()[0].AsLiteral()))
		}
	}))
	if m.Exhausted() {
		return errors.New("its regular expressions are too costly to compile")
	}
	return nil
}
