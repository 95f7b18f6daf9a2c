package promises

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/test/testbed"
)

const module = "github.com/flyball-io/flyball/"

// goLines describes what the public packages export, as the compiler sees it.
func goLines(t *testing.T) (lines []string) {
	out, err := testbed.Command("go", "list", "-export", "-f", "{{.ImportPath}} {{.Export}}", module+"app/...", module+"kit/...", module+"api/...").Output()
	testbed.Must(t, err)
	for line := range strings.Lines(string(out)) {
		path, export, _ := strings.Cut(strings.TrimSpace(line), " ")
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", func(string) (io.ReadCloser, error) { return os.Open(export) }).Import(path)
		testbed.Must(t, err)
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				for _, text := range describe(pkg.Scope().Lookup(name)) {
					lines = append(lines, "go "+strings.TrimPrefix(path, module)+"."+name+text)
				}
			}
		}
	}
	return lines
}

// describe gives a line to each thing that can be added without breaking a user.
func describe(obj types.Object) []string {
	spell := func(t types.Type) string {
		return types.TypeString(unnamed(t), func(p *types.Package) string {
			if p == obj.Pkg() {
				return ""
			}
			return strings.TrimPrefix(p.Path(), "k8s.io/")
		})
	}
	if constant, ok := obj.(*types.Const); ok {
		return []string{" " + spell(obj.Type()) + " = " + constant.Val().ExactString()}
	}
	named, ok := obj.Type().(*types.Named)
	if _, isType := obj.(*types.TypeName); !isType || !ok {
		return []string{" " + spell(obj.Type())}
	}
	lines := []string{" type " + spell(named.Underlying())}
	if s, ok := named.Underlying().(*types.Struct); ok {
		lines[0] = " type struct"
		for i := range s.NumFields() {
			if f := s.Field(i); f.Exported() {
				key, _, _ := strings.Cut(reflect.StructTag(s.Tag(i)).Get("json"), ",")
				lines = append(lines, strings.TrimSpace(fmt.Sprintf(".%s %s %s", f.Name(), spell(f.Type()), key)))
			}
		}
	}
	for m := range named.Methods() {
		if m.Exported() {
			lines = append(lines, "."+m.Name()+" "+spell(m.Type()))
		}
	}
	return lines
}

// unnamed drops the names of a function's parameters and results, on which no caller depends.
func unnamed(t types.Type) types.Type {
	s, ok := t.(*types.Signature)
	if !ok {
		return t
	}
	bare := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(token.NoPos, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(vars...)
	}
	return types.NewSignatureType(nil, nil, nil, bare(s.Params()), bare(s.Results()), s.Variadic())
}
