package zerotest

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
)

// A source is what a package declares, under any build tags.
type source struct {
	name  string
	types map[string]bool
	// params holds the parameter names of each exported function, as "Open",
	// and method, as "Pipeline.Close". A receiver comes first and has no name.
	params map[string][]string
}

func parse(folder string) (*source, error) {
	paths, err := filepath.Glob(filepath.Join(folder, "*.go"))
	if err != nil {
		return nil, err
	}
	s := &source{types: map[string]bool{}, params: map[string][]string{}}
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		s.name = file.Name.Name
		ast.Inspect(file, s.declare)
	}
	return s, nil
}

// declare records a declaration, and reports whether to look inside the node.
func (s *source) declare(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.TypeSpec:
		s.types[node.Name.Name] = true
	case *ast.FuncDecl:
		if !node.Name.IsExported() {
			return false
		}
		name, params := node.Name.Name, []string(nil)
		if node.Recv != nil {
			name, params = receiverType(node.Recv.List[0].Type)+"."+name, []string{""}
		}
		for _, field := range node.Type.Params.List {
			for _, id := range field.Names {
				params = append(params, id.Name)
			}
		}
		s.params[name] = params
		return false
	}
	return true
}

// receiverType returns "Batch" for *Batch[T].
func receiverType(receiver ast.Expr) string {
	for node := range ast.Preorder(receiver) {
		if id, ok := node.(*ast.Ident); ok {
			return id.Name
		}
	}
	return ""
}
