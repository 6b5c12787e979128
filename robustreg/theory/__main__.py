"""python -m robustreg.theory --out FOLDER"""

from robustreg.theory._command import main

if __name__ == "__main__":
    main()
