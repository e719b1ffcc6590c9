f() { cat <<E >(tee a)
$(echo `ls` $'\x41')
E
}
if [[ -e a && $((1+2)) ]]; then env A=b timeout 5 bash -c "f | xargs -I{} cp {} b"; fi
