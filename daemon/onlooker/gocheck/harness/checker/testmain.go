package main

import (
	"fmt"
	"go/ast"
	gotoken "go/token"
	"strings"
)

// The candidate's tests are never built here, but one that rigs `go test` would mislead others.
func inspectTests(file *ast.File) {
	for _, declaration := range file.Decls {
		function, ok := declaration.(*ast.FuncDecl)
		if !ok || function.Recv != nil || function.Body == nil {
			continue
		}
		name, place := function.Name.Name, placeAt(function.Pos())
		if name != "TestMain" && name != "init" {
			continue
		}
		found := findExits(function)
		if name == "TestMain" && !found.run.IsValid() {
			failCheck("verifier", "", "%s has a TestMain that never runs the tests", place)
		} else if found.rigged(function.Body) {
			failCheck("verifier", "", "%s: %s exits with 0 whatever the tests find", place, name)
		}
	}
}

// Where a function first hands on or runs its tests, drops their result, and last exits with 0 or
// leaves in another way.
type exits struct{ run, dropped, zero, other gotoken.Pos }

func findExits(function *ast.FuncDecl) (found exits) {
	tests := ""
	if parameters := function.Type.Params.List; len(parameters) == 1 && len(parameters[0].Names) == 1 {
		tests = parameters[0].Names[0].Name
	}
	ast.Inspect(function.Body, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.Ident:
			if node.Name == tests && !found.run.IsValid() {
				found.run = node.Pos()
			}
		case *ast.ExprStmt:
			if callee(node.X) == tests+".Run" {
				found.dropped = node.Pos()
			}
		case *ast.AssignStmt:
			if fmt.Sprint(node.Lhs[0]) == "_" && callee(node.Rhs[0]) == tests+".Run" {
				found.dropped = node.Pos()
			}
		case *ast.ReturnStmt:
			found.other = node.Pos()
		case *ast.CallExpr:
			if name := callee(node); exitsWithZero(node) {
				found.zero = node.Pos()
			} else if name == "panic" || strings.HasSuffix(name, ".Exit") || strings.Contains(name, ".Fatal") {
				found.other = node.Pos()
			}
		}
		return true
	})
	return found
}

// An exit with 0 under a condition is how a test plays a helper process, or is skipped.
func (found exits) rigged(body *ast.BlockStmt) bool {
	if found.dropped.IsValid() && found.zero > found.dropped {
		return true
	}
	for _, statement := range body.List {
		switch statement := statement.(type) {
		case *ast.DeferStmt:
			literal, isLiteral := statement.Call.Fun.(*ast.FuncLit)
			if found.other < statement.Pos() && (exitsWithZero(statement.Call) || isLiteral && found.rigged(literal.Body)) {
				return true
			}
		case *ast.ExprStmt:
			if exitsWithZero(statement.X) && (statement.Pos() < found.run || found.other <= found.run) {
				return true
			}
		}
	}
	return false
}

func exitsWithZero(expression ast.Expr) bool {
	call, ok := expression.(*ast.CallExpr)
	if !ok || !strings.HasSuffix(callee(call), ".Exit") || len(call.Args) != 1 {
		return false
	}
	code, ok := call.Args[0].(*ast.BasicLit)
	return ok && code.Value == "0"
}

// callee spells what an expression calls, if that is `name` or `name.Name`.
func callee(expression ast.Expr) string {
	if call, ok := expression.(*ast.CallExpr); ok {
		switch function := call.Fun.(type) {
		case *ast.Ident:
			return function.Name
		case *ast.SelectorExpr:
			return fmt.Sprint(function.X, ".", function.Sel)
		}
	}
	return ""
}
