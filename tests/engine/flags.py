def refusal_of(result):
    return next((flag.code for flag in result.flags if flag.declines), None)
