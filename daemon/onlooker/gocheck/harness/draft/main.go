// Draft prints a first spec for the package in the current folder, whose import path it is given.
package main

import (
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"sort"
	"strings"
)

var (
	name      string // of the package
	declared  = map[string]ast.Expr{}
	functions []*ast.FuncDecl
	imports   = map[string]string{} // as a spec gives them, by name
)

func main() {
	built := func(file fs.FileInfo) bool {
		matches, _ := build.Default.MatchFile(".", file.Name())
		return matches && !strings.HasSuffix(file.Name(), "_test.go")
	}
	packages, err := parser.ParseDir(token.NewFileSet(), ".", built, parser.SkipObjectResolution)
	if err != nil {
		quit(err.Error())
	}
	delete(packages, "main")
	if len(packages) != 1 {
		quit("it must hold one package that can be imported")
	}
	for _, each := range packages {
		name = each.Name
		for _, file := range each.Files {
			read(file)
		}
	}
	sort.Slice(functions, func(a, b int) bool { return functions[a].Pos() < functions[b].Pos() })
	fmt.Print(draft(os.Args[1]))
}

func quit(cause string) {
	fmt.Fprintln(os.Stderr, cause)
	os.Exit(1)
}

func read(file *ast.File) {
	for _, each := range file.Imports {
		path := strings.Trim(each.Path.Value, "\"`")
		if each.Name == nil {
			imports[path[strings.LastIndex(path, "/")+1:]] = path
		} else if called := each.Name.Name; called != "_" && called != "." {
			imports[called] = called + " " + path
		}
	}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.TypeSpec:
			declared[node.Name.Name] = node.Type
		case *ast.FuncDecl:
			if node.Name.IsExported() && node.Type.TypeParams == nil {
				functions = append(functions, node)
			}
			return false
		}
		return true
	})
}

type field struct {
	name string
	kind ast.Expr
}

func fields(list *ast.FieldList) (all []field) {
	for i := 0; list != nil && i < len(list.List); i++ {
		for _, each := range list.List[i].Names {
			all = append(all, field{each.Name, list.List[i].Type})
		}
		if len(list.List[i].Names) == 0 {
			all = append(all, field{"_", list.List[i].Type})
		}
	}
	for i := range all {
		if all[i].name == "_" {
			all[i].name = fmt.Sprint("value", i+1)
		}
	}
	return all
}

// results gives all but a last error, and whether there is one.
func results(function *ast.FuncType) ([]field, bool) {
	all := fields(function.Results)
	if last := len(all) - 1; last >= 0 && types.ExprString(all[last].kind) == "error" {
		return all[:last], true
	}
	return all, false
}

func baseName(kind ast.Expr) string { return strings.TrimPrefix(types.ExprString(kind), "*") }

func isWord(c rune) bool {
	return c == '_' || c == '.' || c > 127 || '0' <= c && c <= '9' || 'a' <= c|32 && c|32 <= 'z'
}

// outside spells a type as another package must.
func outside(kind ast.Expr) string {
	var text, word strings.Builder
	for _, c := range types.ExprString(kind) + " " {
		if isWord(c) {
			word.WriteRune(c)
			continue
		}
		if declared[strings.TrimPrefix(word.String(), "...")] != nil {
			last := strings.TrimPrefix(word.String(), "...")
			text.WriteString(strings.TrimSuffix(word.String(), last) + name + "." + last)
		} else {
			text.WriteString(word.String())
		}
		text.WriteRune(c)
		word.Reset()
	}
	return strings.TrimSpace(text.String())
}

// plain spells a type without the package's names, since the checker does not import it. It gives
// nothing for a type that cannot be sent.
func plain(kind ast.Expr, nested bool) string {
	switch kind := kind.(type) {
	case *ast.Ident:
		if own := declared[kind.Name]; own != nil && !nested {
			return plain(own, true)
		} else if own == nil && kind.Name != "any" && kind.Name != "error" {
			return kind.Name
		}
	case *ast.Ellipsis:
		return plain(&ast.ArrayType{Elt: kind.Elt}, true)
	case *ast.ArrayType:
		if element := plain(kind.Elt, true); element != "" && kind.Len == nil {
			return "[]" + element
		}
	case *ast.MapType:
		if plain(kind.Key, true) != "" && plain(kind.Value, true) != "" {
			return types.ExprString(kind)
		}
	case *ast.StructType:
		for _, each := range fields(kind.Fields) {
			if !token.IsExported(each.name) || plain(each.kind, true) == "" {
				return ""
			}
		}
		return types.ExprString(kind)
	case *ast.SelectorExpr:
		if text := types.ExprString(kind); text == "time.Duration" || text == "time.Time" {
			return text
		}
	}
	return ""
}

func converted(value string, kind ast.Expr) string {
	if _, variadic := kind.(*ast.Ellipsis); variadic {
		return value + "..."
	}
	if declared[types.ExprString(kind)] != nil {
		return outside(kind) + "(" + value + ")"
	}
	return value
}

func exported(word string) string {
	letters := []rune(word)
	if capital := strings.ToUpper(string(letters[:1])); token.IsExported(capital) {
		return capital + string(letters[1:])
	}
	return "Value" + word
}

// together gives one type for some values, and the way to each in a variable of that type.
func together(values []field, variable string) (kind string, ways []string, ok bool) {
	var members []string
	for _, each := range values {
		if kind = plain(each.kind, false); kind == "" {
			return "", nil, false
		}
		members = append(members, exported(each.name)+" "+kind)
		ways = append(ways, variable+"."+exported(each.name))
	}
	if len(values) == 1 {
		return kind, []string{variable}, true
	}
	return "struct{" + strings.Join(members, "; ") + "}", ways, true
}
